"""The page's race: its verdicts, its charts and its choice of shapes."""

import pytest

from curvbench import write_leaderboard
from tests.leaderboard.fabricated import raced, save, solver_levels
from tests.leaderboard.pages import LAPTOP, PHONE, TASK

SMALL = {"model": "curvformer2", "train_steps": 2000, "unroll": 4}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """`small` wins on prepared shapes, in a crowd of slower networks, and `light` on new ones."""
    runs = [raced(f"n{k}", 0.04 + k / 400, 5.1 + k % 4, cold=100) for k in range(12)]
    runs.append(raced("light", 0.2, 3))
    for seed, solves in enumerate((1_504_323, 1_085_895, 811_566)):
        own = {"settings": SMALL, "overrides": {"name": "small", "unroll": 4}, "seed": seed}
        runs.append(raced("small", 0.05, 4, cold=100, **own))
        runs[-1].probes["cost"]["break_even_solves"] = solves
    folder = save([*runs, *solver_levels()], tmp_path_factory.mktemp("race"))
    write_leaderboard(folder, folder)
    return folder


@pytest.mark.parametrize("screen", [LAPTOP, PHONE])
def test_the_chart_names_the_model_of_its_verdict(visit, site, screen):
    page = visit(site, **screen)
    assert page.inner_text("#race .verdict") == "small (ours) is 2× as fast as the best solver."
    assert page.text_content("#race .series[data-label=small] text") == "small"


def test_the_winner_is_named_where_other_marks_leave_no_room(visit, tmp_path):
    name = "W" * 24  # wider than half a phone's chart
    crowd = [raced(f"n{k}", 0.02 * 1.1**k, 25 / 1.1**k) for k in range(20)]
    write_leaderboard(save([raced(name, 0.05, 4), *crowd, *solver_levels()], tmp_path), tmp_path)
    marks = visit(tmp_path, **PHONE).locator(f"#race .series[data-label={name}] text")
    assert marks.all_text_contents() == [name]


def test_the_choice_of_shapes_is_in_the_address(visit, site):
    page = visit(site, **LAPTOP)
    page.get_by_label("Shapes").select_option("cold")
    shared = visit(site, page.evaluate("location.hash"), **LAPTOP)
    for each in page, shared:
        assert each.inner_text("#race .verdict") == "light is 6.7× as fast as the best solver."
    page.go_back()
    assert page.inner_text("#race .verdict").startswith("small")


def test_another_metric_says_why_it_has_no_verdict(visit, site):
    page = visit(site, "#metric=field_h1", **LAPTOP)
    assert page.text_content("#race .verdict") == ""
    assert "Speed-ups are measured only in field_l2" in page.inner_text("#race")


def test_a_name_does_not_hide_the_settings_of_our_own_model(visit, site):
    answer = visit(site, **LAPTOP).inner_text("#answer")
    assert "small is curvformer2 with settings of its own: unroll=4." in answer


def test_training_pays_after_the_median_of_the_seeds(visit, site):
    row = visit(site, **LAPTOP).inner_text(f"{TASK} .probes tr[data-model=small]")
    assert row.split()[-1] == "1,100,000"
