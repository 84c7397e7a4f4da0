"""CGNS, XDMF, Exodus, and PLAID's layout of CGNS files."""

import h5py
import meshio
import numpy as np
import pytest
import yaml
from numpy.testing import assert_array_equal

from curvbench import CurvbenchError, CurvbenchWarning, Dataset, import_plaid
from tests.importers.writers import CODE, POINTS, TRIANGLES, cgns, exodus

U = POINTS @ CODE
LATER = 1000.0 * np.arange(3)[:, None]


@pytest.mark.parametrize("form", ["XML", "HDF", "Binary"])
def test_xdmf(form, folder, imported):
    stress = np.c_[POINTS, POINTS**2]
    mesh = meshio.Mesh(POINTS, [("triangle", TRIANGLES)], {"u": U, "S": stress}, {"c": [[1.1, 2]]})
    meshio.write(folder / "a.xdmf", mesh, data_format=form)
    sample = imported("u,c,S").trajectory(0)
    assert_array_equal(sample["vertices"], POINTS)
    assert_array_equal([sample["u"], *(sample[f"S_{k}"] for k in range(6))], [U, *stress.T])
    assert_array_equal(sample["c"], [1.1, 2])


def xdmf_series(folder, times, monkeypatch):
    monkeypatch.chdir(folder)  # meshio writes the arrays there.
    with meshio.xdmf.TimeSeriesWriter("a.xdmf") as writer:
        writer.write_points_cells(POINTS, [("triangle", TRIANGLES)])
        for time, values in zip(times, U + LATER, strict=True):
            writer.write_data(time, point_data={"u": values})
    monkeypatch.chdir(folder.parent)


def test_a_series_in_xdmf(folder, imported, monkeypatch):
    xdmf_series(folder, [0, 0.5, 1], monkeypatch)
    dataset = imported()
    assert dataset.header.dt == 0.5
    assert_array_equal(dataset.trajectory(0)["u"], U + LATER)


def test_xdmf_as_fenics_writes_it(folder, imported):
    """A series for each field, on a mesh in another file, with no precision stated."""
    with h5py.File(folder / "a.h5", "w") as file:
        file.update({"cells": TRIANGLES, "points": POINTS})
        file.update(
            {
                f"{x}{k}": sign * (U + LATER[k])
                for x, sign in [("u", 1), ("p", -1)]
                for k in range(3)
            }
        )
    (folder / "mesh.xml").write_text(
        '<Grid><Topology TopologyType="Triangle" NumberOfElements="2">'
        '<DataItem Dimensions="2 3" NumberType="Int" Format="HDF">a.h5:/cells</DataItem></Topology>'
        '<Geometry><DataItem Dimensions="4 3" Format="HDF">a.h5:/points</DataItem></Geometry>'
        "</Grid>"
    )
    frame = (
        '<Grid><xi:include href="mesh.xml" xpointer="xpointer(/Grid/*)"/><Time Value="{1}"/>'
        '<Attribute Name="{0}" Center="Node"><DataItem Dimensions="4" Format="HDF">a.h5:/{0}{1}'
        "</DataItem></Attribute></Grid>"
    )
    series = '<Grid Name="{}" GridType="Collection" CollectionType="Temporal">{}</Grid>'
    body = (series.format(x, "".join(frame.format(x, k) for k in range(3))) for x in "up")
    (folder / "a.xdmf").write_text(
        '<!DOCTYPE Xdmf SYSTEM "Xdmf.dtd" []><Xdmf xmlns:xi="https://www.w3.org/2001/XInclude">'
        f"<Domain>{''.join(body)}</Domain></Xdmf>"
    )
    sample = imported("u,p").trajectory(0)
    assert_array_equal(sample["vertices"], POINTS)
    assert_array_equal([sample["u"], -sample["p"]], [U + LATER] * 2)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('Value="1"', 'Value="0.5"', "time 0.5 twice"),
        ('Dimensions="4"', 'Dimensions="3"', "4 numbers in place of 3"),
        ("a.h5", "b.h5", "b.h5.*does not exist"),
    ],
)
def test_xdmf_that_vtk_would_misread(old, new, cause, folder, imported, monkeypatch):
    xdmf_series(folder, [0, 0.5, 1], monkeypatch)
    (folder / "a.xdmf").write_text((folder / "a.xdmf").read_text().replace(old, new))
    with pytest.raises(CurvbenchError, match=cause):
        imported()


def test_exodus(folder, imported):
    exodus(folder / "a.exo", [0, 0.5, 1])
    dataset = imported("Heat,disp_y,c", inputs="load")
    sample = dataset.trajectory(0)
    assert dataset.header.dt == 0.5
    assert_array_equal(sample["vertices"], POINTS)
    assert_array_equal([sample["Heat"], sample["disp_y"]], [U + LATER, POINTS[:, 1] + LATER])
    assert_array_equal(sample["load"], [7, 1007, 2007])
    assert_array_equal(sample["c"], np.array([1, 2]) + LATER)


def test_exodus_that_vtk_would_misread(folder, imported):
    exodus(path := folder / "a.e", [0, 0.5, 0.5])
    with pytest.raises(CurvbenchError, match=r"time 0\.5 twice"):
        imported("Heat")
    exodus(path, [0, 0.5, 1])
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(CurvbenchError, match="truncated"):
        imported("Heat")


def test_cgns(folder, imported):
    velocity = {f"Velocity{axis}": x for axis, x in zip("XYZ", POINTS.T, strict=True)}
    solutions = {
        "Start": ("Vertex", {"p": 0 * U}),
        "End": ("Vertex", {"u": U, "p": U} | velocity),
        "Cells": ("CellCenter", {"c": [1.1, 2]}),
    }
    cgns(folder / "a.cgns", solutions, {"angle": 0.1})
    sample = imported("u,c,Velocity,VelocityY", inputs="angle").trajectory(0)
    assert_array_equal([sample["vertices"], sample["Velocity"]], [POINTS, POINTS])
    assert_array_equal([sample["u"], sample["VelocityY"]], [U, POINTS[:, 1]])
    assert (sample["c"].values.tolist(), sample["angle"].item()) == ([1.1, 2], 0.1)
    with pytest.raises(CurvbenchError, match="several FlowSolution"):
        imported("p")


ZONE = "Base_2_2/Zone"


def plaid(folder, times=(0,), withheld=False, **stated):
    """Sample n has the angle n, and fields that are n times a known one."""
    for n in range(1, 7):
        part, number = ("train", n - 1) if n < 5 else ("test", n - 5)
        for k, time in enumerate(times):
            fields = {"u": n * U + 1000 * k, "UX": n * U, "UY": -n * U}
            solutions = {
                "Points": ("Vertex", fields),
                "Cells": ("CellCenter", {"u": [n, 2.0 * n + k]}),
            }
            numbers = {"angle": float(n), "lift": n**2 + k + 0.5}
            if withheld and part == "test":
                solutions, numbers = {}, {"angle": float(n)}
            path = folder / f"data/{part}/sample_{number:09d}/meshes/mesh_{k:09d}.cgns"
            bases = ("Base_2_2", POINTS[:, :2] * n), ("Base_2_3", POINTS + 9)
            cgns(path, solutions, numbers, float(time), bases)
    definition = {
        "input_features": [f"{ZONE}/GridCoordinates/CoordinateX", "Global/angle"],
        "output_features": [
            f"{ZONE}/Points/u",
            f"{ZONE}/Points/UY",
            f"{ZONE}/Cells/u",
            "Global/lift",
        ],
        "train_split": {"train": [0, 2, 3]},
        "test_split": {"test": "all"},
    }
    (folder / "problem_definitions").mkdir()
    (folder / "problem_definitions/a.yaml").write_text(yaml.safe_dump(definition | stated))


def test_plaid(folder, cli):
    plaid(folder)
    assert cli("import", "plaid", str(folder), "--out", "out.zarr").code == 0
    dataset = Dataset("out.zarr")
    assert (dataset.header.inputs, dataset.header.targets) == (
        ["angle"],
        ["u", "UY", "u_cells", "lift"],
    )
    assert (sorted(dataset.split[:3]), list(dataset.split[3:])) == ([0, 0, 1], [2, 2])
    for row, n in enumerate([1, 3, 4, 5, 6]):
        sample = dataset.trajectory(row)
        assert_array_equal(sample["vertices"], POINTS * [n, n, 0])
        assert_array_equal([sample["u"], sample["UY"]], [n * U, -n * U])
        assert_array_equal(sample["u_cells"], [n, 2 * n])
        assert (sample["angle"].item(), sample["lift"].item()) == (n, n**2 + 0.5)


def test_plaid_with_several_times(folder, tmp_path):
    plaid(folder, times=[0, 0.25, 0.5])
    dataset = import_plaid(folder, tmp_path / "out.zarr", inputs=[], targets="u")
    assert dataset.header.dt == 0.25
    assert_array_equal(dataset.trajectory(1)["u"], 3 * U + LATER)


def test_plaid_whose_test_outputs_are_withheld(folder, tmp_path):
    plaid(folder, withheld=True)
    with pytest.warns(CurvbenchWarning, match="withheld"):
        dataset = import_plaid(folder, tmp_path / "out.zarr")
    assert sorted(dataset.split) == [0, 1, 2]


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"test_split": {"train": [3]}}, "sample_000000003 both"),
        ({"test_split": {"test": [2]}}, "sample 2, which data/test lacks"),
        ({"output_features": [f"{ZONE}/Points/w"]}, "lacks the problem's feature"),
        ({"output_features": None}, "not valid as a problem definition"),
    ],
)
def test_plaid_refusals(stated, cause, folder, tmp_path):
    plaid(folder, **stated)
    with pytest.raises(CurvbenchError, match=cause):
        import_plaid(folder, tmp_path / "out.zarr")
