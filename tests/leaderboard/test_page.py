"""The page's tables and figures, in a browser."""

import re

import pytest

from curvbench import write_leaderboard
from curvbench.core.text import printable
from curvbench.leaderboard.exports import page_pictures
from tests.leaderboard.fabricated import (
    CPU,
    GPU,
    HOSTILE,
    complete,
    hostile_runs,
    keep_scene,
    run,
    save,
)
from tests.leaderboard.pages import PHONE, TASK, colour, drawn, models


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    def timed(model, level, seconds, hardware):
        cost = {"parameters": 100 * seconds, "training_seconds": seconds}
        return complete(model, level, cost=cost, hardware=hardware)

    runs = [timed("gat", 9, 90, CPU), timed("gcn", 10, 100, CPU), timed("gnot", 2, 95, GPU)]
    runs += [timed("fem", 1, 1, CPU), run("wild", None, status="diverged", message="It blew up.")]
    runs += [complete("gat", 5, task="torus/other", fingerprint="other")]
    folder = save(runs, tmp_path_factory.mktemp("site"))
    keep_scene(folder)
    write_leaderboard(folder, folder)
    return folder


def test_columns_sort_as_numbers_and_times_only_within_a_machine(visit, site):
    page = visit(site)
    unscored = ["wild", "persistence", "meshfree", "linear"]

    def sorted_by(heading):
        page.locator(f"{TASK} .scores:visible").get_by_role("button", name=heading).click()
        return models(page)

    assert models(page) == ["fem", "gnot", "gat", "gcn", *unscored]
    assert sorted_by("params") == ["fem", "gat", "gnot", "gcn", *unscored]
    assert sorted_by("params") == ["gcn", "gnot", "gat", "fem", *unscored]
    assert sorted_by("train") == ["fem", "gat", "gcn", "gnot", *unscored]
    assert sorted_by("paper_l2") == ["fem", "gnot", "gat", "gcn", *unscored]
    assert sorted_by("model")[:4] == ["fem", "gat", "gcn", "gnot"]


def test_each_machine_has_its_own_chart_of_times(visit, site):
    page = visit(site)
    charts = page.locator(f"{TASK} .cost svg")
    assert [chart.locator("circle").count() for chart in charts.all()] == [4]
    page.get_by_label("Cost", exact=True).select_option("fit")
    assert [chart.locator("circle").count() for chart in charts.all()] == [1, 3]
    assert "Big GPU" in page.locator(f"{TASK} .cost h5").first.inner_text()


def test_the_picture_shows_the_truth_and_the_chosen_error_and_turns(visit, site):
    page = visit(site)
    truth, _, error, *_ = page.locator(f"{TASK} canvas").all()
    assert colour(truth, 70)[0] < 50 < 200 < colour(truth, 490)[0]  # dark blue, then yellow
    page.get_by_label("Model", exact=True).select_option(label="gcn")
    assert colour(error, 280) == [165, 20, 40, 255]  # the top of the scale
    numbers = page.locator(f"{TASK} .bar span").all_inner_texts()
    assert numbers[:9] == ["3", "5", "7", "3", "5", "7", "−10", "0", "10"]
    truth.hover(position={"x": 50, "y": 100})
    box = truth.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 50 + 314, box["y"] + 100)  # half a turn
    assert colour(truth, 70)[0] > 200


def test_a_cell_gives_its_command(visit, site):
    page = visit(site)
    page.locator(".matrix:visible").get_by_text("diverged").click()
    assert "It blew up." in page.inner_text("dialog")
    assert page.inner_text("dialog code").startswith("curvbench evaluate --model wild --task torus")


def test_the_tables_read_without_scripts(visit, site):
    page = visit(site, java_script_enabled=False)
    assert page.locator(TASK).count() == 2
    assert page.locator(".matrix:visible tr[data-model=wild] td").all_inner_texts()[-2:] == [
        *("diverged", "not run")
    ]
    assert "diverged" in page.locator(f"{TASK} .scores").first.inner_text()


def test_hostile_names_stay_text_and_a_phone_does_not_scroll_sideways(visit, tmp_path):
    long = complete("w" * 300, 1, task="t" * 300, fingerprint="f0", note="n" * 300)
    for fingerprint in ("f0", "f1"):
        keep_scene(save([*hostile_runs(), long], tmp_path), fingerprint)
    write_leaderboard(tmp_path, tmp_path)
    page, seen = visit(tmp_path, **PHONE), set()
    for tab in page.locator("#tasks .tabs a").all():
        tab.click()
        page.locator(TASK).get_by_label("Cost", exact=True).select_option("fit")
        seen |= set(drawn(page, f"{TASK} .rollout"))
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    assert seen >= set(map(printable, HOSTILE))
    assert set(page.locator(".scores .runs").all_text_contents()) >= seen
    assert (page.title(), page.locator("img").count()) == ("curvbench leaderboard", 0)


def test_the_page_names_no_address(site):
    assert not re.search(r"https?:|src=|url\(|@import", (site / "index.html").read_text("utf-8"))


def test_pictures_stop_at_their_budget_with_the_best_kept(site, tmp_path, monkeypatch):
    monkeypatch.setattr(page_pictures, "PICTURE_BYTES", 50)  # the scene, and two errors
    write_leaderboard(site, tmp_path)
    peaks = re.findall(
        r'"error":\{"low":[^,]+,"high":([^,]+)', (tmp_path / "index.html").read_text("utf-8")
    )
    assert list(map(float, peaks)) == [1, 2]
