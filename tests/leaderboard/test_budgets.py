"""A sweep over steps or over a size draws error against that budget."""

from dataclasses import replace

import numpy as np
import pytest

from curvbench import draw_results, sweep
from tests.leaderboard.fabricated import GPU, complete, run, save, trained
from tests.leaderboard.test_figures import lines


def points(figure, panel=0):
    return {name: xy.tolist() for name, xy in lines(figure, panel).items()}


def test_a_sweep_over_steps_is_drawn_against_steps_and_time(tmp_path):
    runs = [trained("a", steps, 16, seed=seed) for steps in (500, 2000, 8000) for seed in (0, 1)]
    runs += [trained("b", 2000, 16), run("fem", 0.5, division=None)]
    figures = draw_results(save(runs, tmp_path))
    assert "parameters" not in figures
    steps, time = lines(figures["steps"]), lines(figures["time"])
    np.testing.assert_allclose(steps["a"], [[500, 3], [2000, 0.75], [8000, 0.1875]])
    np.testing.assert_allclose(time["a"], [[8, 3], [32, 0.75], [128, 0.1875]])
    np.testing.assert_allclose([steps["b"], time["b"]], [[[2000, 0.5]], [[32, 0.5]]])
    assert steps["fem"][:, 1].tolist() == time["fem"][:, 1].tolist() == [0.5, 0.5]
    assert figures["steps"].axes[0].get_xlabel() == "optimiser steps"


@pytest.mark.parametrize("overrides", [{}, {"overrides": {"name": "a"}}])
def test_a_sweep_over_a_size_is_one_curve_past_the_ceiling(tmp_path, overrides):
    runs = [trained("a", 2000, width, **overrides) for width in (16, 64, 512)]
    assert runs[-1].budget_class.over
    figures = draw_results(save(runs, tmp_path))
    assert "steps" not in figures
    assert points(figures["parameters"]) == {
        "a": [[x**2, pytest.approx(8 / x)] for x in (16, 64, 512)]
    }
    assert [x for x, _ in points(figures["time"])["a"]] == [32, 128, 1024]


def test_with_both_swept_each_of_the_other_has_its_own_curve(tmp_path):
    runs = [trained("a", steps, width) for steps in (500, 2000) for width in (16, 32)]
    figures = draw_results(save(runs, tmp_path))
    amounts = {
        name: {label: [x for x, _ in xy] for label, xy in points(figures[name]).items()}
        for name in ("steps", "parameters", "time")
    }
    assert amounts == {
        "steps": {"a (width=16)": [500, 2000], "a (width=32)": [500, 2000]},
        "parameters": {"a": [256, 1024], "a [train steps 500]": [256, 1024]},
        "time": {"a (width=16)": [8, 32], "a (width=32)": [16, 64]},
    }


def test_an_argument_that_changes_no_size_is_no_axis(tmp_path):
    runs = [trained("a", 2000, width, dropout=x) for width in (16, 32) for x in (0.1, 0.2)]
    figure = draw_results(save(runs, tmp_path))["parameters"]
    assert sorted(lines(figure)) == ["a (dropout=0.1)", "a (dropout=0.2)"]


def test_times_of_two_machines_share_no_panel(tmp_path):
    runs = [trained("a", steps, 16) for steps in (500, 1000)]
    runs += [trained("a", steps, 16, hardware=GPU) for steps in (2000, 8000)]
    figure = draw_results(save([*runs, complete("b", 1)], tmp_path))["time"]
    assert [[x for x, _ in points(figure, panel)["a"]] for panel in (0, 1)] == [[8, 16], [32, 128]]
    assert "Big GPU" in figure.axes[1].get_title()
    assert ["b" in lines(figure, panel) for panel in (0, 1)] == [True, False]


@pytest.mark.slow
def test_real_sweeps_are_drawn_at_their_steps_parameters_and_times(small, tmp_path):
    options = {"models": "resnet", "tasks": small(), "model_args": {"width": [4, 8]}}
    results = sweep(tmp_path, budget="smoke", train_steps=[2, 6], **options)
    figures = draw_results(tmp_path)
    for name, amount in {
        "steps": lambda run: run.settings["train_steps"],
        "parameters": lambda run: run.cost["parameters"],
        "time": lambda run: run.cost["training_seconds"],
    }.items():
        drawn = points(figures[name]).values()
        assert list(map(len, drawn)) == [2, 2]
        expected = sorted([amount(run), run.score] for run in results)
        np.testing.assert_allclose(sorted(xy for curve in drawn for xy in curve), expected)


def test_a_run_that_counts_epochs_is_a_level_among_steps(tmp_path):
    runs = [trained("a", steps, 16) for steps in (500, 2000)]
    for name in "ab":
        usual = trained(name, 2000, 16)
        settings = {k: x for k, x in usual.settings.items() if k != "train_steps"}
        runs.append(replace(usual, settings=settings | {"epochs": 30}))
    drawn = points(draw_results(save(runs, tmp_path))["steps"])
    assert [x for x, _ in drawn["a"]] == [500, 2000]
    for name, usual in zip("ab", runs[2:], strict=True):
        assert [y for _, y in drawn[f"{name} [30 epochs]"]] == [pytest.approx(usual.score)] * 2
