"""Format 2: what goes in comes out, through curvbench and through plain xarray."""

import pickle

import numpy as np
import pytest
import xarray
import zarr

import curvbench
from curvbench import CurvbenchError, CurvbenchWarning, Dataset
from curvbench.datasets import samples, shapes, source
from curvbench.datasets.formats import ragged
from tests.cases import slow_except
from tests.datasets.parts import INPUTS, TARGETS, part


def store(path, given, dt=None, inputs=INPUTS, targets=TARGETS, **options):
    return Dataset.from_samples(path, given, inputs=inputs, targets=targets, dt=dt, **options)


@pytest.fixture(params=[2**21, 4000], ids=["one chunk", "many chunks"])
def chunks(request, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", request.param)
    monkeypatch.setattr(ragged, "VERTICES", request.param // 40)
    monkeypatch.setattr(ragged, "KEPT_CHUNKS", 5)
    monkeypatch.setattr(samples, "BUFFER_BYTES", 32 * request.param)


@pytest.mark.parametrize("frames", slow_except([30], [None, 30]))
def test_a_trajectory_is_what_was_stored(tmp_path, chunks, frames):
    inputs = [*INPUTS, "power"] if frames else INPUTS
    data = store(tmp_path / "d", (part(i, frames) for i in range(7)), frames and 0.5, inputs)
    for i in range(7):
        read = data.trajectory(i)
        for name, values in part(i, frames).items():
            np.testing.assert_array_equal(read[name], values)
        assert float(read.mass.sum()) == pytest.approx(data.domains[i].mesh.area)
    assert read.displacement.dims == ("time", "vertex", "xyz")[not frames :]
    assert curvbench.verify(data.path).ok
    again = store(tmp_path / "e", map(data.trajectory, range(7)), inputs=inputs, seed=5)
    assert again.header.fingerprint == data.header.fingerprint


def test_plain_xarray_reads_it_by_the_counts(tmp_path, chunks):
    with pytest.warns(CurvbenchWarning, match="are equal"):
        store(tmp_path / "d", [part(i, 30) for i in (0, 1, 1, 2)], 0.5)
    stored = xarray.open_zarr(tmp_path / "d", consolidated=False)
    assert stored.attrs["curvbench_format"] == 2
    assert stored.shape_index.values.tolist() == [0, 1, 1, 2]

    def last(count, name):
        return stored[name].isel({count.sample_dimension: slice(-int(count[-1]), None)})

    for count, name in ("vertex", "vertices"), ("face", "faces"), ("point", "displacement"):
        np.testing.assert_array_equal(last(stored[f"{count}_count"], name), part(2, 30)[name])


def test_format_1_gives_trajectories_too(small, tmp_path):
    data = small("shapes", "heterogeneous-wave", steps=2)
    assert zarr.open_group(data.path).attrs["curvbench_format"] == 1
    read = data.trajectory(-1)
    assert (read.u.dims, read.a.dims) == (("time", "vertex"), ("vertex",))
    np.testing.assert_array_equal(read.u, data.read("u")[-1])
    np.testing.assert_array_equal(read.vertices, data.read("vertices")[-1])
    turned = (data.trajectory(i).transpose("xyz", "vertex", ...) for i in range(len(data)))
    copy = store(tmp_path / "d", turned, inputs=["f", "a"], targets=["u"])
    assert (len(copy.domains), list(copy.split)) == (len(data.domains), list(data.split))
    ours, theirs = (one.samples("test").batch(3) for one in (data, copy))
    np.testing.assert_array_equal(ours.inputs.channels(), theirs.inputs.channels())


def test_every_window_comes_once_however_it_is_chunked(tmp_path, chunks):
    given = [part(i, 30) | {"split": "train"} for i in range(4)]
    train = store(tmp_path / "d", given, 0.5, ["load", "power"]).samples("train")
    shuffled = list(train.batches(4, np.random.default_rng(0)))
    in_order = [batch for steps in train.sequences(4) for batch in steps]
    for batches in shuffled, in_order:
        assert sorted(np.concatenate([batch.index for batch in batches])) == list(range(4 * 29))
        for batch in batches:
            for index, x, y in zip(batch.index, batch.inputs.channels(), batch.truth, strict=True):
                own, t = given[index // 29], index % 29
                state = np.dstack([own["stress"], own["displacement"]])
                np.testing.assert_array_equal(x[:, :4], state[t])
                np.testing.assert_array_equal(x[0, 4:], [own["load"], own["power"][t]])
                np.testing.assert_array_equal(y, state[t + 1])


def test_long_trajectories_are_chunked_in_time(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 4000)
    data = store(tmp_path / "d", [part(0, 200)], 0.5)
    assert data.arrays["stress"].chunks == (4000 // (8 * 42), 42)


def test_shapes_load_when_asked_for_and_are_let_go(tmp_path, monkeypatch):
    monkeypatch.setattr(shapes, "KEPT_VERTICES", 1)
    domains = store(tmp_path / "d", map(part, range(9))).domains
    held = domains[0]
    assert [len(domain.mass) for domain in domains] == domains.vertex_counts.tolist()
    assert (len(domains._held), domains[0] is held) == (3, True)
    assert len(pickle.loads(pickle.dumps(domains))[-1].mass) == 42


def test_the_seed_decides_the_split(tmp_path):
    one, same, other = (
        store(tmp_path / str(i), map(part, range(20)), seed=seed)
        for i, seed in enumerate([0, 0, 1])
    )
    assert list(one.split) == list(same.split) != list(other.split)
    assert one.header.fingerprint == same.header.fingerprint != other.header.fingerprint
    assert np.bincount(one.split).tolist() == [14, 2, 4]


def test_any_name_may_name_a_field(tmp_path):
    names = ["p/rho", "../up", "U", "u", "point", "zarr.json", "σ $x^$", "field_0", "von Mises"]
    given = [part(i) | {n: k + part(i)["stress"] for k, n in enumerate(names)} for i in range(3)]
    store(tmp_path / "d", given, inputs=[], targets=names)
    data = store(tmp_path / "d", given, inputs=[], targets=names, overwrite=True)
    assert [entry.name for entry in tmp_path.iterdir()] == ["d"]
    assert len({name.lower() for name in data.arrays}) == len(data.arrays)
    for name in names:
        np.testing.assert_array_equal(data.trajectory(1)[name], given[1][name])


def test_other_forms_that_people_give(tmp_path):
    def sample(i):
        given = part(i, 3)
        return given | {
            "stress": xarray.DataArray(given["stress"].T, dims=("node", "time")),
            "time": np.datetime64("2026-01-01") + np.arange(3) * np.timedelta64(1, "m"),
            "load": [given["load"]],
            "split": "train" if i else "TEST",
        }

    data = store(tmp_path / "d", map(sample, range(5)))
    assert (data.header.dt, np.bincount(data.split).tolist()) == (60, [3, 1, 1])
    np.testing.assert_array_equal(data.read("stress", 1), part(1, 3)["stress"])
    rounded = {"time": np.round(100 + np.arange(5) / 30, 3), "force": [1, 2, 3], "split": "val"}
    data = store(tmp_path / "e", [part(0, 5) | rounded])
    assert data.header.dt == pytest.approx(1 / 30, rel=0.01)
    np.testing.assert_array_equal(data.trajectory(0).force, [[1, 2, 3]] * 42)


def test_samples_on_one_mesh_keep_their_own_numbers_in_their_files(tmp_path):
    given = [
        part(2 * i) | {"vertices": part(0)["vertices"], "file_vertex": i + np.arange(42)}
        for i in range(3)
    ]
    data = store(tmp_path / "d", given)
    assert (len(data.domains), int(data.trajectory(2).file_vertex[0])) == (1, 2)


def without(name):
    return lambda sample: {key: x for key, x in sample.items() if key != name}


BAD = {
    "It has no 'stress'. Its fields are: load": without("stress"),
    "It has no 'vertices'": without("vertices"),
    "point clouds": without("faces"),
    "stress must hold real numbers, all finite": lambda s: s | {"stress": s["stress"] * np.inf},
    "load must hold real": lambda s: s | {"load": "heavy"},
    "thickness has masked": lambda s: s | {"thickness": np.ma.masked_less(s["thickness"], 2)},
    r"force has shape \(42,\)": lambda s: s | {"force": s["thickness"]},
    "stress has shape": lambda s: s | {"stress": s["stress"][:-1]},
    "refers to vertex": lambda s: s | {"faces": s["faces"] + 1},
    "every sample, or with none": lambda s: s | {"split": 1},
    "not train, validation or test": lambda s: s | {"split": "dev"},
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_sample_is_named_and_leaves_nothing(tmp_path, cause):
    given = [part(0), part(1), BAD[cause](part(2)) | {"file": "third.vtu"}]
    with pytest.raises(CurvbenchError, match=f"third.vtu.*{cause}"):
        store(tmp_path / "d", given)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        ([], {}, "no samples"),
        (part(0), {}, "iterable of mappings"),
        ([part(0)], {"targets": []}, "at least one"),
        ([part(i) | {"drag": 2} for i in (0, 1)], {"targets": ["drag"]}, "2 in every sample"),
        ([part(0)], {"inputs": ["stress"]}, "both an input and a steady target"),
        ([part(0)], {"inputs": ["mass"]}, "cannot name"),
        ([part(0)], {"dt": 1}, "No field has a time axis"),
        ([part(0, 4)], {}, "With a `dt`"),
        ([part(0, 4)], {"dt": 1, "targets": ["thickness", "stress"]}, "no time axis"),
        ([part(0, 4), part(1, 5)], {"dt": 1}, "sample 1.*as many frames"),
        ([part(0, 4) | {"time": [0, 1, 2, 4]}], {}, "uneven"),
        ([part(i, 3) | {"time": [0, i, 2 * i]} for i in (1, 2)], {}, "sample 1.*first sample's"),
        ([part(i, 3) | {"time": [0, i, 2 * i]} for i in (1, 2)], {"dt": 1}, "first sample's"),
        ([part(0), None, part(1)], {}, "Sample 1 is a NoneType"),
        ([part(0) | {"faces": [[0, 1, 2], [0, 1, 2, 3]]}], {}, "must be triangles"),
        ([part(0) | {"stress": xarray.DataArray(np.ones(42), dims="face")}], {}, "on each cell"),
        (
            [part(0) | {"stress": xarray.DataArray(np.eye(42, 3), dims=("vertex", "t"))}],
            {},
            "Rename",
        ),
        ([part(0) | {"stress": np.full(42, 0.1)}], {}, "never varies"),
    ],
)
def test_what_cannot_be_a_dataset_is_refused(tmp_path, given, options, cause):
    with pytest.raises(CurvbenchError, match=cause):
        store(tmp_path / "d", given, **options)
    assert not list(tmp_path.iterdir())


def test_a_uniform_target_is_named_and_left_out_of_the_score(tmp_path):
    given = [part(i) | {"split": 2} for i in range(3)]
    given[1]["stress"] = np.full(162, 300.1)
    with pytest.warns(CurvbenchWarning, match="trajectory 1: stress does not vary"):
        data = store(tmp_path / "d", given, targets=["stress"])
    means = [
        np.full(len(d.mass), s["stress"] @ d.mass / d.mass.sum())
        for s, d in zip(given, data.domains, strict=True)
    ]
    means[1] += 1
    assert curvbench.score_predictions(means, data)["field_l2"] == pytest.approx(1)


def test_damage_is_found(tmp_path):
    data = store(tmp_path / "d", map(part, range(5)))
    zarr.open_array(data.path / "point_count", mode="r+")[:2] = [162, 42]
    assert "counts" in curvbench.verify(data.path).checks[0].detail
    with pytest.warns(CurvbenchWarning, match="copy.vtu are equal"):
        data = store(tmp_path / "e", [part(0), part(1), part(2), part(1) | {"file": "copy.vtu"}])
    assert "copy.vtu are equal" in curvbench.verify(data.path).checks[1].detail
    (data.path / "displacement" / "c.0.0").unlink()
    with pytest.raises(CurvbenchError, match="missing"):
        Dataset(data.path)
