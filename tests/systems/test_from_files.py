"""Fields and regions that come with the mesh's file."""

import numpy as np
import pytest

import curvbench
from curvbench import CurvbenchError
from tests.systems.parts import sheet

pytestmark = pytest.mark.filterwarnings(
    "error::curvbench.CurvbenchWarning", "ignore:.*The mesh (was changed|has)"
)

REMESHED = pytest.mark.parametrize("remesh", [None, 130])
ROD = {"equation": "div(k*grad(u)) = 0", "fixed": ["part == 1: 0", "part == 3: hot"]}


def strip(contrast=4.0):
    """Held up to x = 10 and from x = 90, with a better conductor past x = 50."""
    part = sheet(np.linspace(0, 100, 21), np.linspace(0, 20, 5))
    x = part.cell_centers().points[:, 0]
    part.cell_data["part"] = np.digitize(x, [0, 10, 90])
    part.cell_data["k"] = np.where(x < 50, 1, contrast)
    part.point_data["thickness"] = 1 + part.points[:, 0] / 50
    return part


def rod(x, contrast=4.0):
    resistance = (x - 10).clip(0, 40) + (x - 50).clip(0, 40) / contrast
    return resistance / (40 + 40 / contrast)


@REMESHED
def test_labels_and_materials_on_cells_stay_sharp(solved, remesh):
    data = solved(strip(), remesh=remesh, **ROD, params={"hot": 1})
    np.testing.assert_allclose(data.read("u")[0], rod(data.read("vertices")[:, 0]), atol=5e-4)
    assert all("an area of 200 " in line for line in data.header.report[:2])
    assert curvbench.verify(data.path).ok


@REMESHED
@pytest.mark.parametrize("given", [[], ["thickness"]])
def test_a_thickness_on_points(solved, remesh, given):
    options = {"equation": "div(thickness*grad(u)) = 0", "fixed": ["x == 0: 0", "x == 100: 1"]}
    data = solved(strip(), ".vtk", remesh=remesh, given=given, **options)
    exact = np.log(1 + data.read("vertices")[:, 0] / 50) / np.log(3)
    np.testing.assert_allclose(data.read("u")[0], exact, atol=1e-4)
    assert data.header.inputs == ["thickness"]


@REMESHED
@pytest.mark.parametrize("place", ["point", "cell"])
def test_the_sign_of_a_fibre_changes_nothing(solved, place, remesh):
    part = strip()
    count, own = (
        (part.n_points, part.point_data) if place == "point" else (part.n_cells, part.cell_data)
    )
    own["fibre"] = np.random.default_rng(0).choice([-1.0, 1], (count, 1)) * [1, 0, 0]
    equation = "-div(grad(u) + 3*dot(fibre, grad(u))*fibre) = 1"
    data = solved(part, remesh=remesh, equation=equation, fixed="x == 0: 0")
    assert data.read("u").max() == pytest.approx(100**2 / 8, rel=1e-5)


@pytest.mark.parametrize("name", ["measured", "T"])
def test_a_measured_start(solved, name):
    part = strip()
    part[name] = np.cos(np.pi * part.points[:, 0] / 100)
    data = solved(part, equation="dt(T) = lap(T)", initial=f"T = {name}", dt=500, steps=1)
    exact = np.outer([1, np.exp(-500 * (np.pi / 100) ** 2)], part[name])
    np.testing.assert_allclose(data.read("T")[0], exact, atol=2e-3)


def test_labels_on_points_make_no_region_between_two_others(solved):
    part = sheet(np.arange(5.0), [0, 1])
    part["part"] = np.array([3, 3, 1, 1, 2], np.int32).repeat(2)
    data = solved(part, equation="lap(u) = 0", fixed=["part == 3: 3", "part == 2: 0"])
    np.testing.assert_allclose(data.read("u")[0, ::2], [3, 3, 2, 1, 0], atol=1e-6)


def test_a_value_in_single_precision_and_a_name_with_a_space(solved):
    part = strip()
    part.cell_data["Wall Thickness"] = np.where(part["k"] == 1, 1.2, 0.8).astype("f4")
    data = solved(part, equation="-lap(u) = where(Wall_Thickness == 1.2, 1, 0)", fixed="x == 0: 0")
    assert data.read("u").max() == pytest.approx(50**2 / 2, rel=1e-6)


def test_a_field_that_a_constant_would_hide_is_refused(solved):
    part = strip()
    part["e"] = part["thickness"]
    with pytest.raises(CurvbenchError, match="e is Euler's number"):
        solved(part, equation="u - div(e*grad(u)) = x")


@pytest.mark.parametrize("field", ["fibre", "k"])
def test_remeshing_keeps_the_jump_of_fibres_and_of_a_graded_material(solved, field):
    part = sheet(np.linspace(0, 1, 101), np.linspace(0, 1, 21))
    x = part.cell_centers().points[:, 0]
    part.cell_data["fibre"] = np.where((x < 0.53)[:, None], [1.0, 0, 0], [0, 1, 0])
    part.cell_data["k"] = np.where(x < 0.53, 10, 1) * (1 + 1e-6 * np.arange(len(x)) / len(x))
    flux = {"fibre": "grad(u) + 9*dot(fibre, grad(u))*fibre", "k": "k*grad(u)"}[field]
    data = solved(
        part, remesh=150, equation=f"div({flux}) = 0", fixed=["x == 0: 0", "x == 1: 0.523"]
    )
    x = data.read("vertices")[:, 0]
    np.testing.assert_allclose(
        data.read("u")[0], x.clip(max=0.53) / 10 + (x - 0.53).clip(0), atol=2e-4
    )


def test_a_name_that_the_file_lacks_is_refused_with_those_that_it_has(solved):
    with pytest.raises(CurvbenchError, match=r"depth.*fields are: .*thickness"):
        solved(strip(), equation="u - div(depth*grad(u)) = x")


def test_a_value_that_is_not_finite_is_refused(solved):
    part = strip()
    part["thickness"][3] = np.nan
    with pytest.raises(CurvbenchError, match="thickness"):
        solved(part, equation="u - div(thickness*grad(u)) = x")


def test_a_solver_reads_each_files_own_fields_in_scores_and_in_predictions(solved, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    for contrast in 2.0, 4.0, 8.0:
        strip(contrast).save(folder / f"{contrast:g}.vtp")
    data = solved(mesh=folder, **ROD, params={"hot": (1, 2)}, trajectories=6)
    result = curvbench.evaluate("fem", data=data, out=tmp_path / "run")
    assert result.metrics["field_l2"] < 1e-5
    (other := strip(3.0)).save(tmp_path / "other.vtp")
    surrogate, x = curvbench.load(tmp_path / "run"), other.points[:, 0]
    found = surrogate.rollout(mesh=tmp_path / "other.vtp", hot=1.5)
    np.testing.assert_allclose(found.u, 1.5 * rod(x, 3), atol=1e-5)
    uniform = surrogate.rollout(mesh=tmp_path / "other.vtp", hot=1.5, k=2)
    np.testing.assert_allclose(uniform.u, 1.5 * rod(x, 1), atol=1e-5)
    written = curvbench.predict(
        result, tmp_path / "p.zarr", mesh=tmp_path / "other.vtp", inputs={"hot": 1.5}
    )
    np.testing.assert_allclose(written.read("u")[0], found.u, atol=1e-6)
    other.save(tmp_path / "bare.stl")
    with pytest.raises(CurvbenchError, match="came from the mesh's file"):
        surrogate.rollout(mesh=tmp_path / "bare.stl", hot=1.5)
