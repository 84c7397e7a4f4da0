"""Figures for a paper: what they draw is what the results hold."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from curvbench import draw_results, sweep, write_leaderboard
from curvbench.leaderboard.ranking import rank
from tests.leaderboard.fabricated import (
    CPU,
    SECONDS,
    complete,
    hostile_runs,
    raced,
    run,
    save,
    solver_levels,
)


def lines(figure, panel=0):
    return {line.get_label(): line.get_xydata() for line in reversed(figure.axes[panel].lines)}


def timed(model, error, seconds, probe=None, **changes):
    probes = {"cost": {"status": "ok", "break_even_solves": "never", **probe}} if probe else {}
    return run(
        model, error, **{"cost": {SECONDS: seconds}, "hardware": CPU, "probes": probes} | changes
    )


def test_training_curves_are_means_over_seeds_at_their_steps(tmp_path):
    def trained(seed, validation):
        history = {"loss": [3, 2, 1, 0.5], "validation": validation}
        return run("a", 1.0, seed=seed, history=history, settings={"train_steps": 2000})

    runs = save([trained(0, [8, 4, 2, 1]), trained(1, [4, 2, 2, 3]), run("fem", 1.0)], tmp_path)
    figures = draw_results(runs)
    assert list(figures) == ["training", "loss"]
    expected = [[500, 6], [1000, 3], [1500, 2], [2000, 2]]
    assert {k: x.tolist() for k, x in lines(figures["training"]).items()} == {"a": expected}
    (band,) = figures["training"].axes[0].collections
    assert {(500, 4), (500, 8), (2000, 1), (2000, 3)} <= set(
        map(tuple, band.get_paths()[0].vertices)
    )


def test_a_rollout_ends_where_a_seed_diverged(tmp_path):
    first, second = complete("a", 2), complete("a", 4, seed=1)
    second.probes["rollout"] = {"status": "diverged", "rel_l2": [0.015], "diverged_at": 2}
    figure = draw_results(save([first, second, complete("b", 4)], tmp_path))["rollout"]
    np.testing.assert_allclose(lines(figure)["a"], [[1, 0.01]])
    np.testing.assert_allclose(lines(figure)["b"], [[1, 0.01], [2, 0.02]])
    assert [line.get_marker() for line in figure.axes[0].lines].count("x") == 1


def test_a_rollout_of_another_length_has_its_own_panel_and_column(tmp_path):
    longer = {"status": "ok", "rel_l2": [0.1, 0.2, 0.375], "diverged_at": None}
    runs = save([complete("a", 2), run("b", 1.0, probes={"rollout:3": longer})], tmp_path)
    figure = draw_results(runs)["rollout"]
    assert (list(lines(figure)), list(lines(figure, 1))) == (["a"], ["b"])
    np.testing.assert_allclose(lines(figure, 1)["b"][:, 1], longer["rel_l2"])
    write_leaderboard(runs, tmp_path)
    assert re.search(">rollout:3<.*>0.375<", (tmp_path / "index.html").read_text("utf-8"), re.S)


def test_the_curve_leaves_out_a_beaten_level_and_the_probes_times_count(tmp_path):
    levels = [(0.001, 40.0), (0.004, 10.0), (0.09, 20.0), (0.04, 1.0)]
    front = [{"refinements": n, "seconds": s, "error": e} for n, (s, e) in enumerate(levels)]
    probe = {SECONDS: 0.002, "front": front, "speedup": 1, "speedup_cold": 1, "beyond_front": None}
    runs = save([timed("raced", 5.0, 0.5, probe), timed("plain", 6.0, 0.3)], tmp_path)
    figure = draw_results(runs)["cost"]
    drawn = lines(figure)
    np.testing.assert_allclose(drawn["classical solvers"], [[1, 40], [4, 10], [40, 1]])
    assert "classical solvers (S: simulator)" in [x.get_text() for x in figure.legends[0].texts]
    np.testing.assert_allclose([drawn["raced"], drawn["plain"]], [[[2, 5]], [[300, 6]]])
    hollow = [x.get_label() for x in figure.axes[0].lines if x.get_markerfacecolor() == "white"]
    assert hollow == ["plain"]


def test_no_levels_name_covers_a_models_mark(tmp_path):
    front = [{"refinements": n, "seconds": 10.0**n, "error": 10.0**-n} for n in range(3)]
    probe = {SECONDS: 7.0, "front": front, "speedup": 2, "speedup_cold": 2, "beyond_front": None}
    figure = draw_results(save([timed("a", 0.075, 7.0, probe)], tmp_path))["cost"]
    figure.draw_without_rendering()
    (axes,) = figure.axes
    mark = axes.transData.transform(lines(figure)["a"][0])
    assert [text.get_window_extent().contains(*mark) for text in axes.texts] == [False] * 3


def test_the_figure_has_the_tables_times(tmp_path):
    other = CPU | {"processor": "Other"}
    made = [raced("a", 0.1, 2), raced("b", 0.2, 3, pace=5, hardware=other), *solver_levels()]
    made += [raced("c", 0.3, 5, pace=3), raced("c", 0.3, 6, pace=2, seed=1)]
    figure, (table,) = draw_results(save(made, tmp_path))["cost"], rank(made)
    drawn = {name: points[:, 0].tolist() for name, points in lines(figure).items()}
    expected = {"a": [2], "b": [3], "c": [5.5], "classical solvers": [1, 4, 40]}
    assert drawn == {name: pytest.approx(times) for name, times in expected.items()}
    printed = {row.label: [float(table.texts(row)["ms"])] for row in table.rows if row.is_learned}
    assert printed.items() < expected.items()


def test_only_the_probe_puts_two_machines_in_one_panel(tmp_path):
    def probed(model, own, fem, processor):
        probe = {SECONDS: own, f"fem_{SECONDS}": fem, "fem_paper_l2": 2.0}
        return timed(model, 1.0, 1, probe, hardware=CPU | {"processor": processor})

    made = [probed("slow", 0.04, 0.01, "A"), probed("quick", 0.003, 0.001, "B")]
    made.append(timed("alone", 3.0, 0.007, hardware=CPU | {"processor": "Third"}))
    figure = draw_results(save(made, tmp_path), models="slow,quick,alone")["cost"]
    shared = [lines(figure)[name][0] for name in ("slow", "quick", "classical solvers")]
    np.testing.assert_allclose(shared, [[40, 1], [30, 1], [10, 2]])
    np.testing.assert_allclose(lines(figure, 1)["alone"], [[7, 3]])
    assert "Third" in figure.axes[1].get_title()


@pytest.mark.parametrize(
    ("probe", "milliseconds"), [(None, 10), ({SECONDS: 0.002, f"fem_{SECONDS}": 0.002}, 2)]
)
def test_a_solver_that_was_not_chosen_is_on_the_curve(tmp_path, probe, milliseconds):
    made = [timed("fem", 2.0, 0.01, probe, division=None), timed("a", 5.0, 0.04)]
    drawn = lines(draw_results(save(made, tmp_path), models="a")["cost"])
    np.testing.assert_allclose(drawn["classical solvers"], [[milliseconds, 2]])
    np.testing.assert_allclose(drawn["a"], [[40, 5]])


def test_a_sweep_over_the_training_size_draws_error_against_data(small, tmp_path):
    data, runs = small(), tmp_path / "runs"
    options = {"models": ["linear", "resnet", "fem"], "tasks": data, "budget": "smoke"}
    results = sweep(runs, train_size=[4, 8], **options) + sweep(runs, **options)
    drawn = lines(draw_results(runs, metric="rel_l2")["data"])
    scores = {(x.model, x.settings.get("train_size")): x.metrics["rel_l2"] for x in results}
    for model in ("linear", "resnet"):
        expected = [[n or (data.split == 0).sum(), scores[model, n]] for n in (4, 8, None)]
        np.testing.assert_allclose(drawn[model], expected)
    assert drawn["fem"][:, 1] == pytest.approx(scores["fem", None])
    moved = draw_results(shutil.move(runs, tmp_path / "deeper" / "runs"), metric="rel_l2")
    level = lines(moved["data"])["resnet [all the data]"][:, 1]
    assert level == pytest.approx(scores["resnet", None])
    assert lines(moved["data"])["resnet"][:, 0].tolist() == [4, 8]


def test_files_are_a_columns_width_without_type_3_fonts(cli):
    save([timed("a", 1.0, 0.1)], Path("runs"))
    outcome = cli("leaderboard", "runs", "--figures", "--out", "paper")
    assert "No data figure: it needs a sweep over --train-size" in outcome.out
    assert Image.open("paper/cost.png").width == 3.25 * 300
    assert b"/Type3" not in Path("paper/cost.pdf").read_bytes()


def test_a_chosen_model_that_a_figure_lacks_is_named(cli):
    save([complete("a", 1), run("b", 2.0), run("fem", 3.0, division=None)], Path("runs"))
    printed = cli("leaderboard", "runs", "--models", "a,b,fem", "--figures").out
    assert "rollout.pdf and .png, without b, fem: it needs --probe rollout." in printed
    assert "cost.pdf and .png, without b: " in printed


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("is_saved", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_names_stay_text(tmp_path, is_saved):
    made = [*hostile_runs(), complete(r"_$\frac$", 1, task=r"$\oops$")]
    figure = draw_results(save(made, tmp_path), tmp_path if is_saved else None)["rollout"]
    figure.draw_without_rendering()  # Mathematics is parsed only now.
    (legend,) = figure.legends
    assert r"_\$\frac\$" in [text.get_text() for text in legend.texts]
