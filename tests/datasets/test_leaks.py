"""Related samples share a split. The targets are noise, so only a leak lets a model recall them."""

import numpy as np
import pytest

import curvbench
from curvbench import CurvbenchError
from curvbench.datasets import streams
from curvbench.manifolds.triangulations import icosphere

BALL = icosphere(1)
RUNS = np.random.default_rng(0).normal(size=(18, 2, BALL.vertex_count))
pytestmark = pytest.mark.filterwarnings("ignore:The data repeat themselves")


def sample(a, u, order=slice(None), **more):
    vertices = np.arange(BALL.vertex_count)[order]
    mesh = {"vertices": BALL.vertices[order], "faces": vertices.argsort()[BALL.faces]}
    return mesh | {"a": a[..., order], "u": u[..., order], **more}


RELATIVES = {
    "exact copies": lambda a, u, run: [sample(a, u)] * 3,
    "rounded": lambda a, u, run: [sample(a, u), sample(a.round(3), u.round(3))],
    "one rounded": lambda a, u, run: [sample(a, u), sample(a.round(4), u.round(4))][
        : 1 + (run == 5)
    ],
    "renumbered": lambda a, u, run: [sample(a, u), sample(a, u, slice(None, None, -1))],
    "slow frames": lambda a, u, run: [sample(a * (1 + t / 100), u * 0.99**t) for t in range(10)],
    "faster frames": lambda a, u, run: [sample(a * (1 + t / 15), u * 0.93**t) for t in range(6)],
    "numbered files": lambda a, u, run: [
        sample(np.roll(a, t), np.roll(u, t), file=f"run{run}/0.{t}5/wall.vtp") for t in range(4)
    ],
    "pairs": lambda a, u, run: [sample(np.roll(a, t), np.roll(a, t + 1)) for t in range(4)],
    "named frames": lambda a, u, run: [
        sample(np.roll(a, t), np.roll(u, t), file=f"run{run}_step{t}.vtp") for t in range(4)
    ],
}


ONLY_LIKELY = "faster frames", "numbered files", "pairs"


def stored(path, samples, inputs=("a",), **options):
    return curvbench.Dataset.from_samples(
        path / "d", samples, inputs, ["u"], overwrite=True, **options
    )


def windows(runs=6, length=5, stride=2):
    series = np.random.default_rng(1).normal(size=(runs, 15, BALL.vertex_count)).cumsum(axis=1)
    starts = range(0, 16 - length, stride)
    return [sample(one[0], one[k : k + length]) for one in series for k in starts]


@pytest.mark.parametrize("kind", RELATIVES)
def test_relatives_share_a_split(kind, tmp_path):
    groups = [RELATIVES[kind](a, u, run) for run, (a, u) in enumerate(RUNS)]
    runs = np.repeat(range(18), list(map(len, groups)))
    for seed in range(4):
        split = stored(tmp_path, [x for group in groups for x in group], seed=seed).split
        assert np.bincount(
            [np.unique(split[runs == run]).item() for run in range(18)]
        ).tolist() == [13, 1, 4]


@pytest.mark.parametrize("kind", [x for x in RELATIVES if x not in ONLY_LIKELY])
def test_given_splits_that_overlap_are_refused(kind, tmp_path):
    groups = [RELATIVES[kind](a, u, run) for run, (a, u) in enumerate(RUNS)]
    samples = [x | {"split": 2 * (k == 1)} for group in groups for k, x in enumerate(group)]
    with pytest.raises(CurvbenchError, match=r"splits overlap: .*\(test\)"):
        stored(tmp_path, samples)
    assert not (tmp_path / "d").exists()


@pytest.mark.parametrize("stride", [1, 4])
def test_windows_of_one_run_share_a_split(tmp_path, stride):
    samples = windows(stride=stride)
    assert not np.ptp(stored(tmp_path, samples, [], dt=1).split.reshape(6, -1), axis=1).any()
    arrays = {
        "vertices": BALL.vertices,
        "faces": BALL.faces,
        "u": [x["u"] for x in samples],
        "dt": 1,
    }
    data = curvbench.Dataset.from_arrays(tmp_path / "arrays", **arrays)
    assert data.split.reshape(6, -1).T.tolist() == [[0, 0, 0, 0, 1, 2]] * (len(samples) // 6)
    with pytest.raises(CurvbenchError, match="overlap in time"):
        curvbench.Dataset.from_arrays(tmp_path / "x", **arrays, split=np.arange(len(samples)) % 3)


def test_windows_of_too_few_runs_are_refused(tmp_path):
    with pytest.raises(CurvbenchError, match="Give more runs"):
        stored(tmp_path, windows(runs=2), [], dt=1)


def test_verify_finds_the_leak_of_a_dataset_that_was_split_by_chance(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "drawn_split", lambda _, count, seed: np.arange(count) % 3)
    report = curvbench.verify(stored(tmp_path, windows(), [], dt=1).path)
    (check,) = (x for x in report.checks if x.name == "overlap between splits")
    assert not check.ok


def test_the_frames_of_a_single_run_are_split_in_order(tmp_path):
    samples = [sample(*RUNS[t], file=f"frame_{t}.vtp") for t in range(10)]
    assert stored(tmp_path, samples).split.tolist() == [0] * 7 + [1, 2, 2]


@pytest.mark.parametrize("count", [40, 2100])
def test_a_dense_sweep_and_runs_with_one_start_are_no_relatives(tmp_path, count):
    (a, u), rng = RUNS[0], np.random.default_rng(2)
    sweep = [sample(k * a, np.sin(k * u)) for k in np.linspace(1, 2, count)]
    assert np.bincount(stored(tmp_path, sweep).split)[2] == count // 5
    designs = [sample(a, k * u, k=k, split=j % 3) for j, k in enumerate(rng.uniform(1, 2, 40))]
    assert len(stored(tmp_path, designs, ["k"])) == 40
    times = np.arange(30)[:, None]
    settling = [
        sample(a, u + np.exp(-k * times) * a, split=j % 3)
        for j, k in enumerate(rng.uniform(1, 2, 9))
    ]
    assert len(stored(tmp_path, settling, [], dt=1)) == 9


def test_a_folder_of_a_split_hides_no_run(tmp_path):
    names = ["train/run0/frame_1.vtp", "train/run1/frame_1.vtp", "test/run0/frame_2.vtp"]
    samples = [sample(*RUNS[k], file=x, split=x.split("/")[0]) for k, x in enumerate(names)]
    with pytest.raises(CurvbenchError, match="frames of one run"):
        stored(tmp_path, samples)


def test_honest_designs_are_not_refused(tmp_path):
    (a, u), times = RUNS[0], np.arange(12)[:, None]
    sets = {
        "speeds": ([sample(a, np.sin(u - 0.1 * k * times), k=k) for k in range(1, 11)], ["k"], 1),
        "steps": ([sample(*RUNS[k], k=k, file=f"step_{k}.vtp") for k in range(10)], ["k"], None),
        "decades": ([sample(k * a, k * u) for k in np.geomspace(1e-4, 1e4, 40)], ["a"], None),
        "outlier": ([sample(k * a, k * u) for k in (*np.linspace(1, 1.2, 29), 10)], ["a"], None),
    }
    for samples, inputs, dt in sets.values():
        given = [x | {"split": k % 3} for k, x in enumerate(samples)]
        assert len(stored(tmp_path, given, inputs, dt=dt)) == len(samples)
