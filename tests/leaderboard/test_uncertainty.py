import numpy as np
import pytest
from scipy import stats

from curvbench.leaderboard import uncertainty
from curvbench.leaderboard.ranking import rank
from curvbench.leaderboard.uncertainty import Estimate, resampled_scores
from tests.leaderboard.fabricated import run, sampled


def estimate(errors, groups=None):
    """Of `paper_l2`, from squared errors (seed, sample) whose references are all 100."""
    groups = range(errors.shape[1]) if groups is None else groups
    terms = np.stack([errors, np.full_like(errors, 100)], axis=-1)
    resampled = resampled_scores("paper_l2", terms, groups).mean(axis=0)
    return Estimate(errors.mean(axis=1), resampled, len(set(groups)))


@pytest.mark.parametrize(
    ("metric", "statistic"),
    [
        ("paper_l2", lambda e, r, axis: 100 * e.sum(axis) / r.sum(axis)),
        ("rel_l2", lambda e, r, axis: np.sqrt(e / r).mean(axis)),
    ],
)
def test_the_interval_is_scipys(metric, statistic):
    generator = np.random.default_rng(1)
    references = generator.lognormal(size=99)
    errors = references * generator.lognormal(sigma=0.5, size=99)
    (table,) = rank([sampled("a", errors, references)])
    theirs = stats.bootstrap(
        (errors, references), statistic, paired=True, method="percentile", random_state=generator
    )
    ours = table.rows[0].estimates[metric].interval
    assert ours == pytest.approx(theirs.confidence_interval, abs=0.25 * theirs.standard_error)
    assert ours == rank([sampled("a", errors, references)])[0].rows[0].estimates[metric].interval


def test_intervals_cover_the_truth_only_if_related_samples_stay_together():
    generator = np.random.default_rng(2)
    groups = generator.permutation(np.repeat(np.arange(40), generator.integers(3, 8, 40)))
    errors = generator.gamma(9, 1 / 9, (300, 40))[:, groups]  # of mean 1
    terms = np.stack([errors, np.full_like(errors, 100)], axis=-1)

    def coverage(groups):
        low, high = np.quantile(resampled_scores("paper_l2", terms, groups), [0.025, 0.975], axis=1)
        return np.mean((low < 1) & (high > 1))

    assert 0.9 < coverage(groups) < 0.98
    assert coverage(range(len(groups))) < 0.7


def test_groups_are_drawn_whole_in_any_size_of_batch(monkeypatch):
    monkeypatch.setattr(uncertainty, "BATCH_VALUES", 100)
    terms = np.array([[1, 100], [10, 100], [3, 100]], float)
    scores = resampled_scores("paper_l2", [terms], [7, 2, 7])
    values, counts = np.unique(scores.round(9), return_counts=True)
    assert values == pytest.approx([2, 14 / 3, 10])
    assert counts / counts.sum() == pytest.approx([0.25, 0.5, 0.25], abs=0.05)


def test_a_table_uses_groups_only_where_they_fit_the_terms():
    errors = np.repeat([1.0, 2, 3, 4, 5], 20)

    def width(groups):
        (table,) = rank([sampled("a", errors, groups=groups)])
        return np.ptp(table.rows[0].estimates["paper_l2"].interval)

    assert width(np.repeat(range(5), 20).tolist()) > 3 * width(None)
    assert width([0, 0, 1]) == width(None)


@pytest.mark.parametrize(
    ("seeds", "seed_noise"), [pytest.param(1, 0.0, marks=pytest.mark.slow), (3, 0.2)]
)
def test_equal_models_are_told_apart_about_one_time_in_twenty(seeds, seed_noise):
    generator = np.random.default_rng(3)
    shared = generator.lognormal(sigma=0.5, size=(400, 1, 1, 40))
    own = generator.lognormal(sigma=0.3, size=(400, 2, 1, 40))
    training = generator.lognormal(sigma=seed_noise, size=(400, 2, seeds, 1))
    told_apart = [not estimate(a).is_tied_with(estimate(b)) for a, b in shared * own * training]
    assert 0.02 < np.mean(told_apart) < 0.09


def test_without_sample_noise_the_rule_is_welchs_test():
    generator = np.random.default_rng(4)
    verdicts = set()
    for _ in range(100):  # Noise this small is the same on a logarithmic scale.
        a, b = 1 + generator.normal(0, 1e-6, (3, 1)), 1 + generator.normal(3e-6, 2e-6, (5, 1))
        is_tied = estimate(a.repeat(4, axis=1)).is_tied_with(estimate(b.repeat(4, axis=1)))
        assert is_tied == (stats.ttest_ind(a, b, equal_var=False).pvalue > 0.05)
        verdicts.add(is_tied)
    assert verdicts == {True, False}


def test_ties_are_paired_count_seeds_and_are_not_guessed():
    errors = np.random.default_rng(5).lognormal(size=50)
    runs = [sampled("a", errors), sampled("b", 1.02 * errors), run("bare", 1e5)]
    runs += [sampled("unsteady", k * errors, seed=s) for s, k in enumerate((0.9, 1.2, 1.5))]
    runs += [sampled(name, 0 * errors) for name in ("exact", "also exact")]
    (table,) = rank(runs)
    a, b = (row.estimates["paper_l2"] for row in table.rows[2:4])
    assert a.interval[1] > b.mean
    assert [(t["#"], t["model"], t["tied with"]) for t in map(table.texts, table.rows)] == [
        ("1", "also exact", "1"),
        ("1", "exact", "1"),
        ("3", "a", "5"),
        ("4", "b", "5"),
        ("5", "unsteady", "3–4"),
        ("6", "bare", "untested"),
    ]
