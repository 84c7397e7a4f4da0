"""Fields on cells, directions, integrals and masks, as they are stored."""

import numpy as np
import pytest
import xarray
import zarr

import curvbench
from curvbench import CurvbenchError, Dataset
from curvbench.datasets import integrals, source
from tests.datasets.cars import area_vectors, car, cars, lumped, ring

pytestmark = pytest.mark.filterwarnings("error::curvbench.CurvbenchWarning")

DRAG = "drag = integral(p*nx)"


def store(tmp_path, given, inputs=(), targets=("p",), **options):
    return Dataset.from_samples(tmp_path / "d", given, inputs, targets, **options)


@pytest.mark.parametrize("frames", [None, 5])
def test_cells_come_back_as_they_were_given(tmp_path, monkeypatch, frames):
    monkeypatch.setattr(source, "CHUNK_BYTES", 4000)
    given = cars(7)
    if frames:
        given = [x | {"p": np.outer(1 + np.arange(frames), x["p"])} for x in given]
    options = {"inputs": ["shear"], "dt": frames and 0.1, "record": DRAG}
    data = store(tmp_path, given, **options)
    for i, sample in enumerate(given):
        read = data.trajectory(i)
        np.testing.assert_array_equal(read.p, sample["p"])
        np.testing.assert_array_equal(read.shear, sample["shear"])
        np.testing.assert_allclose(
            read.drag, sample["p"] @ area_vectors(sample["vertices"], sample["faces"])[:, 0], 1e-12
        )
    assert read.shear.dims == ("cell", "xyz")
    plain = xarray.open_zarr(data.path, consolidated=False)
    np.testing.assert_array_equal(plain.p[..., -int(plain.cell_count[-1]) :], sample["p"])
    assert curvbench.verify(data.path).ok
    again = store(tmp_path, list(map(data.trajectory, range(7))), **options, overwrite=True)
    assert again.header.fingerprint == data.header.fingerprint


@pytest.mark.parametrize(
    ("options", "version"),
    [
        ({"targets": ["heat"]}, 2),
        ({"targets": ["cost"]}, 3),
        ({"targets": ["holed"]}, 3),
        ({"targets": ["heat"], "inputs": ["p"]}, 3),
        ({"targets": ["heat"], "record": "area = integral(1)"}, 3),
        ({"targets": ["heat"], "inputs": ["fibre"], "directions": "fibre"}, 3),
    ],
)
def test_what_a_reader_of_format_2_would_misread_has_format_3(tmp_path, options, version):
    given = [
        x | {"fibre": x["vertices"], "holed": np.ma.masked_less(x["heat"], 300)} for x in cars(6)
    ]
    assert (
        zarr.open_group(store(tmp_path, given, **options).path).attrs["curvbench_format"] == version
    )


def test_polygons_are_integrated_as_they_were_oriented(tmp_path, monkeypatch):
    """A bent quad's area vector is half the cross product of its diagonals."""
    monkeypatch.setattr(integrals, "FACES", 7)
    quads, sample = ring(0)
    a, b, c, d = sample["vertices"][quads.T]
    drag = sample["p"] @ np.cross(c - a, d - b)[:, 0] / 2
    flipped = np.random.default_rng(0).random(96) < 0.5
    turned = np.where(flipped[:, None], sample["faces"][:, ::-1], sample["faces"])
    given = [
        sample,
        sample | {"faces": turned, "face_flipped": flipped, "p": 3 * sample["p"]},
    ]
    data = store(tmp_path, [x | {"split": 0} for x in given], on_cells=["p"], record=DRAG)
    np.testing.assert_allclose(data.read("drag"), drag * np.array([1, 3]), rtol=1e-12)
    inwards = [sample | {"faces": sample["faces"][:, ::-1]}]
    other = store(tmp_path / "inwards", inwards, on_cells=["p"], record=DRAG)
    assert other.read("drag") == pytest.approx(-drag, rel=1e-12)
    with pytest.raises(CurvbenchError, match="as many cells as vertices"):
        store(tmp_path / "other", given)


def test_integrals_obey_the_divergence_theorem(tmp_path):
    sample = car(1)
    vertices, faces = sample["vertices"], sample["faces"]
    volume, mass = np.linalg.det(vertices[faces]).sum() / 6, lumped(vertices, faces)
    forces = sample["shear"] * np.linalg.norm(area_vectors(vertices, faces), axis=1)[:, None]
    sample |= {"r": vertices, "square": vertices[:, 0] - 2}
    expected = {
        "x*nx": volume,
        "dot(r, n)/3": volume,
        "heat*nz/speed": volume,
        "square^2*nx": -4 * volume,  # The shape is symmetric in x.
        "heat": mass @ sample["heat"],
        "shear_x + 2*shear_1": forces[:, 0].sum() + 2 * forces[:, 1].sum(),
    }
    record = [f"n{k} = integral({formula})" for k, formula in enumerate(expected)]
    found = store(tmp_path, [sample], targets=["n0"], record=record).trajectory(0)
    np.testing.assert_allclose([found[f"n{k}"] for k in range(6)], [*expected.values()], rtol=1e-12)


def test_a_cell_without_faces_counts_for_nothing(tmp_path):
    sample = car(0)
    given = sample | {"face_cell": 1 + np.arange(80), "p": np.r_[np.nan, sample["p"]], "split": 2}
    data = store(tmp_path, [given], record="total = integral(p)")
    areas = np.linalg.norm(area_vectors(sample["vertices"], sample["faces"]), axis=1)
    assert data.read("total") == pytest.approx(areas @ sample["p"])
    assert curvbench.score_predictions([given["p"]], data)["field_l2"] == 0


def test_a_model_sees_cells_averaged_by_area(tmp_path):
    sample = car(0) | {"split": 0}
    seen = store(tmp_path, [sample], ["p"], ["heat"]).samples("train").batch(0).inputs.fields["p"]
    areas = np.linalg.norm(area_vectors(sample["vertices"], sample["faces"]), axis=1)
    means = [
        np.average(sample["p"], weights=areas * (sample["faces"] == v).any(1)) for v in range(42)
    ]
    np.testing.assert_allclose(seen[0, 0], means)


def test_fibres_keep_their_length_whatever_their_signs(tmp_path):
    sample = car(1) | {"split": 0}
    around = np.cross([0, 0, 1], sample["vertices"][sample["faces"]].mean(axis=1))
    fibres = around / np.linalg.norm(around, axis=1, keepdims=True)
    signs = np.random.default_rng(0).choice([-1, 1], (2, 320, 1))
    given = [sample | {"fibre": fibres * x} for x in signs]
    data = store(tmp_path, given, ["fibre"], directions=["fibre"])
    np.testing.assert_array_equal(data.trajectory(1).fibre, given[1]["fibre"])
    one, other = (data.samples("train").batch(i).inputs.fields["fibre"][0, 0] for i in (0, 1))
    np.testing.assert_array_equal(one, other)
    np.testing.assert_allclose(np.linalg.norm(one, axis=1), 1)
    true = np.cross([0, 0, 1], sample["vertices"])
    lengths = np.linalg.norm(true, axis=1)
    assert (np.abs(np.vecdot(one, true)) > 0.99 * lengths)[lengths > 0.4].all()


@pytest.mark.parametrize(
    "hide",
    [
        lambda x, mask: np.where(mask, np.nan, x),
        lambda x, mask: np.ma.masked_array(np.where(mask, np.inf, x), mask),
        lambda x, mask: np.where(mask, 1e30, x).astype(np.float32),
        lambda x, mask: np.where(mask, -1e20, x),
        lambda x, mask: xarray.DataArray(np.where(mask, -9999, x), attrs={"_FillValue": -9999}),
    ],
)
def test_what_is_missing_in_a_target_is_masked_and_in_an_input_refused(tmp_path, hide):
    mask = np.arange(80) % 7 == 0
    given = [car(0) | {"p": hide(car(0)["p"], mask)}]
    np.testing.assert_array_equal(np.isnan(store(tmp_path, given).trajectory(0).p), mask)
    with pytest.raises(CurvbenchError, match=r"masked values|missing value"):
        store(tmp_path / "other", given, ["p"], ["heat"])


@pytest.mark.parametrize("values", [1e30 * car(0)["heat"], 1e20 * (np.arange(42) % 2)])
def test_large_values_alone_are_no_fill(tmp_path, values):
    data = store(tmp_path, [car(0) | {"heat": values}], targets=["heat"])
    np.testing.assert_array_equal(data.trajectory(0).heat, values)


HOLED = np.r_[np.nan, car(0)["heat"][1:]]


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"faces": np.ma.masked_equal(car(0)["faces"], 3)}, {}, "faces has masked"),
        ({"face_cell": np.arange(79)}, {}, "face_cell must"),
        ({"face_cell": np.arange(80) // 2}, {"on_cells": ["p"]}, r"on each cell: \(40,\)"),
        ({"face_flipped": np.ones(80)}, {}, "face_flipped must"),
        ({}, {"on_cells": []}, "at each vertex"),
        ({"faces": None}, {"on_cells": ["p"]}, "no faces"),
        ({"faces": None}, {"targets": ["heat"], "record": "a = integral(1)"}, "point cloud"),
        ({"cost": 1e30}, {"targets": ["cost"]}, "sample 0, cost is 1e.30"),
        ({"p": np.full(80, 9.97e36)}, {}, "missing value"),
        ({"heat": HOLED, "dirichlet": np.isnan(HOLED)}, {"targets": ["heat"]}, "prescribed"),
        ({"heat": HOLED}, {"targets": ["heat"], "record": "a = integral(heat)"}, "masked in part"),
        ({}, {"record": "a = 2*integral(p)"}, "inside the brackets"),
        ({}, {"record": "a = max(p)"}, "Write a record"),
        ({}, {"record": "a = integral(q*nx)"}, "'q'.*fields are: speed"),
        ({}, {"record": "a = integral(p*n)"}, "is a vector"),
        ({}, {"record": "a = integral(log(p))"}, "not finite"),
        ({}, {"record": "a = integral(__import__('os').getpid())"}, "not allowed"),
        ({}, {"record": ["a = integral(p)", "a = integral(1)"]}, "taken"),
        ({}, {"record": "mass = integral(p)"}, "taken"),
        ({"nx": 2}, {"inputs": ["nx"], "record": DRAG}, "Rename"),
        ({}, {"directions": ["p"]}, "cannot be a direction"),
        ({}, {"directions": ["fibre"]}, "fibre"),
        ({}, {"targets": ["shear"], "directions": ["shear"]}, "cannot be a target"),
    ],
)
def test_refusals(tmp_path, change, options, cause):
    with pytest.raises(CurvbenchError, match=cause):
        store(tmp_path, [car(0) | change, car(2)], **options)
    assert not list(tmp_path.iterdir())


def test_a_fill_value_is_refused_in_arrays(tmp_path):
    sample, u = car(0), np.random.default_rng(0).normal(size=(3, 2, 42))
    with pytest.raises(CurvbenchError, match="missing value"):
        Dataset.from_arrays(
            tmp_path / "d", vertices=sample["vertices"], u=np.where(u > 1, 1e30, u), dt=1
        )
