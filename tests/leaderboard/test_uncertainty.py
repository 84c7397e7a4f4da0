import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import curvbench
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.overall import suite_rankings
from curvbench.leaderboard.ranking import rank
from curvbench.leaderboard.text_tables import overall_tables, task_table
from curvbench.scoring.intervals import jackknife_interval
from curvbench.scoring.metrics import reduce
from tests.leaderboard.fabricated import run, sampled

TRAJECTORIES = 8  # on a shape


def scored(model, metric, terms, groups, **changes):
    """With this metric alone, which keeps a simulation quick."""
    scores, samples = {metric: float(reduce(metric, terms))}, {metric: terms.tolist()}
    return run(model, None, metrics=scores, samples=samples, groups=groups.tolist(), **changes)


def skewed(generator, spread, size):
    """Log-normal, with mean 1."""
    return generator.lognormal(-(spread**2) / 2, spread, size)


def simulated(generator, metric, groups, spread, seeds, model="a", **changes):
    """Runs whose expected score is that of `EXPECTED`."""
    references = skewed(generator, 0.3, len(groups))
    errors = skewed(generator, spread, groups.max() + 1)[groups]
    errors *= skewed(generator, 0.3, len(groups))
    for seed, luck in enumerate(skewed(generator, 0.2 * (seeds > 1), seeds)):
        ratios = luck * errors if metric == "paper_l2" else (luck * errors) ** 2
        terms = np.stack([ratios * references, references], axis=1)
        yield scored(model, metric, terms, groups, seed=seed, **changes)


EXPECTED = {"field_l2": 1, "paper_l2": 100}  # a mean of ratios, and a pooled metric


@pytest.mark.parametrize("shapes", [3, 5, 10])
@pytest.mark.parametrize("spread", [0.3, 0.8])
@pytest.mark.parametrize("seeds", [1, 3])
def test_the_interval_covers_the_true_score(shapes, spread, seeds):
    generator, covered = np.random.default_rng([shapes, seeds]), []
    for metric, is_even, _ in itertools.product(EXPECTED, (True, False), range(300)):
        sizes = TRAJECTORIES if is_even else generator.integers(2, 2 * TRAJECTORIES, shapes)
        groups = np.arange(shapes).repeat(sizes)
        (table,) = rank(simulated(generator, metric, groups, spread, seeds))
        low, high = table.rows[0].estimates[metric].interval
        covered.append(low <= EXPECTED[metric] <= high)
    print(f"{shapes} shapes, spread {spread}, seeds {seeds}: {np.mean(covered):.1%}")
    assert 0.93 <= np.mean(covered) < (0.98 if seeds == 1 else 1)


def test_the_interval_over_a_suite_covers_the_true_geometric_mean():
    generator, groups, covered = np.random.default_rng(0), np.arange(5).repeat(2), []
    for _ in range(300):
        tasks = (
            simulated(generator, "field_l2", groups, 0.5, 1, task=x, fingerprint=x) for x in "xyz"
        )
        (ranking,) = suite_rankings(rank(itertools.chain(*tasks)))
        low, high = ranking.ranked[0].estimate.interval
        covered.append(low <= 1 <= high)
    assert 0.93 <= np.mean(covered) < 1


def test_the_jackknife_of_a_geometric_mean_is_students_interval_of_the_logarithms():
    values = np.random.default_rng(1).lognormal(size=6)
    left_out = np.array([stats.gmean(np.delete(values, i)) for i in range(6)])
    students = np.exp(stats.ttest_1samp(np.log(values), 0).confidence_interval())
    assert jackknife_interval(stats.gmean(values), left_out) == pytest.approx(students)
    assert jackknife_interval(1, left_out[:2]) is None
    assert jackknife_interval(1, np.array([1.0, 0, 2])) is None


@pytest.mark.parametrize("metric", ["paper_l2", "rel_l2"])
def test_whole_shapes_are_left_out_of_the_score(metric):
    generator = np.random.default_rng(2)
    groups = generator.permutation(np.repeat([7, 2, 9, 4, 0], [3, 8, 5, 6, 4]))
    terms = generator.lognormal(size=(len(groups), 2))
    terms[3, 1] = 0
    (table,) = rank([sampled("a", *terms.T, groups=groups.tolist())])
    left_out = np.array([reduce(metric, terms[groups != shape]) for shape in set(groups)])
    low, _ = jackknife_interval(reduce(metric, terms), left_out)
    assert 0.99 * low <= table.rows[0].estimates[metric].interval[0] <= low


def test_without_noise_in_the_test_set_the_interval_is_students_over_the_seeds():
    scores = np.array([1.2, 1.3, 1.22, 1.27])
    (table,) = rank(sampled("a", np.full(5, x / 100), seed=i) for i, x in enumerate(scores))
    students = stats.ttest_1samp(scores, 0).confidence_interval()
    assert table.rows[0].estimates["paper_l2"].interval == pytest.approx(students, abs=0.012)


def test_a_table_uses_groups_only_where_they_fit_the_terms():
    errors = np.repeat([1.0, 2, 3, 4, 5], 20)

    def width(groups):
        (table,) = rank([sampled("a", errors, groups=groups)])
        return np.ptp(table.rows[0].estimates["paper_l2"].interval)

    assert width(np.repeat(range(5), 20).tolist()) > 3 * width(None)
    assert width([0, 0, 1]) == width(None)


def test_exact_rows_are_tied_and_ties_are_not_guessed():
    errors = np.random.default_rng(5).lognormal(size=50)
    runs = [sampled("a", errors), sampled("b", 1.02 * errors), run("bare", 1e5)]
    runs += [sampled(name, 0 * errors) for name in ("exact", "also exact")]
    (table,) = rank(runs)
    assert [(t["#"], t["model"], t["tied with"]) for t in map(table.texts, table.rows)] == [
        ("1", "also exact", "1"),
        ("1", "exact", "1"),
        ("3", "a", "4"),
        ("4", "b", "3"),
        ("5", "bare", "untested"),
    ]


def printed_ties(table):
    """How many it prints, after checking each row's against the intervals that it prints."""
    rows = [line.cells for line in table.lines if line.cells.get("95% interval")]
    ends = [[float(x.replace(",", "")) for x in r["95% interval"][1:-1].split(", ")] for r in rows]
    count = 0
    for row, (low, high) in zip(rows, ends, strict=True):
        spans = [span.split("–") for span in row["tied with"].split(", ") if span]
        tied = {place for span in spans for place in range(int(span[0]), int(span[-1]) + 1)}
        others = [(x, end) for x, end in zip(rows, ends, strict=True) if x is not row]
        assert tied == {int(x["#"]) for x, (a, b) in others if max(a, low) <= min(b, high)}
        count += len(tied)
    return count


@pytest.mark.parametrize("shapes", [5, 6])
def test_ties_are_the_overlaps_of_the_printed_intervals_in_a_small_sweep(shapes):
    generator, groups = np.random.default_rng(shapes), np.arange(shapes).repeat(TRAJECTORIES)
    levels = {"diffusionnet": 0.0284, "curvformer2": 0.014}
    entries = [(name, level, {}) for name, level in levels.items()]
    for n, level in enumerate([0.2, 0.06, 0.0281, 0.011]):
        settings = {"model": "simulator", "model_args": {"refinements": n}}
        entries.append(("simulator", level, {"settings": settings, "division": None}))
    counts = set()
    for _ in range(50):
        hardness, runs = skewed(generator, 0.2, shapes), []
        for name, level, changes in entries:
            errors = level * (hardness * skewed(generator, 0.2, shapes))[groups]
            terms = np.stack([errors**2, np.ones_like(errors)], axis=1)
            runs.append(scored(name, "field_l2", terms, groups, **changes))
        (table,) = rank(runs)
        counts.add(printed_ties(task_table(table)))
    assert len(counts) > 2


@pytest.mark.slow
def test_the_demo_has_five_test_shapes_and_its_ties_are_its_overlaps(cli):
    makefile = (Path(__file__).parents[2] / "Makefile").read_text("utf-8").replace("\\\n", "")
    generate, sweep = map(str.split, re.findall(r"\$\(DEMO\) ((?:generate|sweep) .*)", makefile))
    Path("demo").mkdir()
    assert cli(*generate).code == cli(*sweep, "--workers", 1).code == 0
    assert len(set(curvbench.Dataset("demo/spirals.zarr").samples("test").shape_index)) >= 5
    (table,) = Contents.gather(Path("demo/runs"), with_published=False).tables
    assert all(row.ties is not None for row in table.rows if row.rank)
    assert printed_ties(task_table(table)) < len(table.rows) ** 2 / 2


def test_ties_are_the_overlaps_of_the_printed_intervals_in_the_published_results():
    contents = Contents.gather(None, with_published=True)
    tasks = [task_table(x.by(metric)) for x in contents.tables for metric in x.scored_metrics]
    suites = [table for ranking in contents.rankings for table in overall_tables(ranking, ())]
    assert sum(map(printed_ties, tasks))
    assert sum(map(printed_ties, suites))
    assert all(row.ties is not None for x in contents.tables for row in x.rows if row.rank)
