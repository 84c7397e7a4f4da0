"""A model of a posed problem takes its parameters, and the formulas supply the rest."""

import numpy as np
import pytest
import pyvista

import curvbench
from curvbench import CurvbenchError, CurvbenchWarning, evaluate, load, predict

pytestmark = pytest.mark.filterwarnings("error::curvbench.CurvbenchWarning")

PLATE = {"height": "0", "resolution": 6, "refinements": 2, "trajectories": 10}


def fitted(folder, model, **options):
    data = curvbench.generate(folder / "data.zarr", **options)
    smoke = {"budget": "smoke"} if model == "resnet" else {}
    return load(evaluate(model, data=data, out=folder, **smoke))


@pytest.fixture(scope="module")
def heated(tmp_path_factory):
    return fitted(
        tmp_path_factory.mktemp("heated"),
        "resnet",
        initial="300 + s*x",
        source="q*cos(t + x)",
        fixed="x == -1: 300 - s + q*t",
        params={"q": (1, 2), "s": (5, 9)},
        dt=0.1,
        steps=3,
        dtype="float64",
        **PLATE | {"resolution": 9},
    )


def test_the_parameters_alone_reproduce_the_score(heated):
    data, predictions = heated.dataset, []
    for one in map(data.trajectory, np.flatnonzero(data.split == 2)):
        result = heated.rollout(q=one.q, s=one.s)
        np.testing.assert_allclose(result.f, one.f)
        np.testing.assert_array_equal(result.dirichlet, one.dirichlet)
        from_arrays = heated.rollout(**{name: one[name].values for name in heated.inputs})
        np.testing.assert_allclose(from_arrays.u, result.u)
        predictions += list(result.u.values[1:])
    score = curvbench.score_predictions(predictions, data)["field_l2"]
    assert score == pytest.approx(heated.result.metrics["field_l2"], rel=1e-5)


def test_a_rollout_goes_on_from_a_later_time(heated):
    whole = heated.rollout(q=1.5, s=7)
    rest = heated.rollout(steps=1, q=1.5, s=7, u=whole.u[2], t=0.2)
    np.testing.assert_allclose(rest.u, whole.u[2:], rtol=1e-9)
    np.testing.assert_allclose(rest.time, [0.2, 0.3])
    spelt_out = heated.rollout(steps=1, q=1.5, s=7, u=whole.u[2], t=0.2, f="1.5*cos(t + x)")
    np.testing.assert_allclose(spelt_out.u, rest.u, rtol=1e-9)
    with pytest.raises(CurvbenchError, match="u must be an array, but is a Dataset"):
        heated.rollout(q=1.5, s=7, u=whole)


def test_an_earlier_answer_as_the_mesh_does_not_replace_the_formulas(heated, tmp_path):
    later = {"q": 2, "s": 5, "t": 0.1}
    stored = predict(heated.result, tmp_path / "a.zarr", inputs=later, steps=2)
    np.testing.assert_allclose(stored.trajectory(0).time, [0.1, 0.2, 0.3])
    earlier = predict(heated.result, tmp_path / "a.vtu", inputs=later, steps=2)
    for given, q in ({"q": 1, "s": 9}, 1), ({"s": 9}, 2):
        out = predict(heated.result, tmp_path / f"{q}.vtu", mesh=earlier, inputs=given)
        np.testing.assert_allclose(pyvista.read(out)["u"], heated.rollout(q=q, s=9).u[-1], 1e-6)


def test_a_mesh_in_other_units_is_refused_as_such(heated):
    mesh = heated.mesh.vertices / 1000, heated.mesh.faces
    with pytest.raises(CurvbenchError, match="radius"):
        heated.rollout(mesh=mesh, q=1.5, s=7)


def test_only_a_network_is_warned_of_times_beyond_its_training(heated, tmp_path):
    with pytest.warns(CurvbenchWarning, match="t is from 0 to 0.8, far outside"):
        heated.rollout(steps=8, q=1.5, s=7)
    solver = load(evaluate("fem", data=heated.dataset, out=tmp_path))
    assert solver.rollout(steps=8, q=1.5, s=7).u[-1, 0] == pytest.approx(300 - 7 + 1.5 * 0.8)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"q": 1}, "s, from 5 to 9"),
        ({"q": 1, "s": 6, "k": 1}, "Unknown input 'k'"),
        ({"q": 1, "s": 6, "dirichlet": "rims"}, "generate and train again"),
        ({"q": 1, "s": 6, "t": [0, 1, 2, 3]}, "advance by 0.1"),
        ({"q": 1, "s": 6, "u": np.zeros(80)}, "the mesh has 81 vertices"),
    ],
)
def test_bad_inputs_are_refused(heated, given, cause):
    with pytest.raises(CurvbenchError, match=cause):
        heated.rollout(**given)


def test_a_steady_solver_keeps_the_conditions_and_units_on_another_mesh(tmp_path):
    """Between ends held at 300 and T, with a source q, u is a parabola."""
    options = {"fixed": ["x == -1: 300", "x == 1: T"], "params": {"q": (0, 9), "T": (310, 350)}}
    solver = fitted(tmp_path, "fem", steady=True, source="q", **options, **PLATE)
    wider = pyvista.Plane(i_size=2, j_size=3, i_resolution=20, j_resolution=30)
    wider.save(file := tmp_path / "wider.vtp")
    x = wider.points[:, 0].astype(float)
    expected = 300 + 10 * (x + 1) + 2 * (1 - x**2)
    np.testing.assert_allclose(solver.rollout(mesh=file, q=4, T=320).u, expected, atol=0.01)
    out = predict(solver.result, tmp_path / "u.vtu", mesh=file, inputs={"q": "4", "T": "320"})
    np.testing.assert_allclose(pyvista.read(out)["u"], expected, atol=0.01)
    with pytest.warns(CurvbenchWarning, match="far outside"):
        solver.rollout(q=4, T=47)
    with pytest.raises(CurvbenchError, match="no steps"):
        solver.rollout(steps=5, q=4, T=320)


@pytest.mark.filterwarnings("ignore:The truth has an estimated error")
def test_a_random_start_must_be_given_and_a_region_follows_its_parameter(tmp_path):
    options = {"initial": "random(0, 1, 4)", "fixed": "x < w: 0", "params": {"w": (-0.9, 0.5)}}
    model = fitted(tmp_path, "persistence", steps=1, **options, **PLATE)
    with pytest.raises(CurvbenchError, match=r"drawn at random.*--initial VALUE"):
        model.rollout(w=0)
    result = model.rollout(w=0, u=0.5)
    np.testing.assert_array_equal(result.u[1], np.where(model.mesh.vertices[:, 0] < 0, 0, 0.5))


def test_a_variant_whose_rims_come_in_another_order_is_warned_of(tmp_path):
    tube = {"chart": "cos(u), sin(u), v", "domain": "0:2*pi,0:4", "resolution": 6}
    options = {"fixed": ["rim 1: T", "rim 2: 0"], "params": {"T": (1, 2)}, "trajectories": 10}
    solver = fitted(tmp_path, "fem", steady=True, refinements=2, **tube, **options)
    vertices, faces = solver.mesh.vertices, solver.mesh.faces
    lean = np.outer(vertices[:, 2], [0.1, 0, 0])
    assert solver.rollout(mesh=(vertices + lean, faces), T=1.5).u[0] == 1.5
    with pytest.raises(CurvbenchError, match=r"its rim \d lies more like"):
        solver.rollout(mesh=(vertices - lean, faces), T=1.5)


@pytest.mark.parametrize("condition", ["flux", "fixed"])
def test_a_part_that_is_turned_over_has_its_regions_read_again(tmp_path, condition):
    """The plate is its own mirror image, so the answer depends on x alone, as it did."""
    ends = {condition: "x == -1: T", "convection": "x == 1: 2, 0", "params": {"T": (1, 2)}}
    solver = fitted(tmp_path, "fem", steady=True, **ends, **PLATE)
    turned = solver.mesh.vertices * [-1, -1, 1]
    x, slope = turned[:, 0], 1.5 if condition == "flux" else 1.5 / 2.5
    result = solver.rollout(mesh=(turned, solver.mesh.faces), T=1.5)
    np.testing.assert_allclose(result.u, slope * (1.5 - x), rtol=1e-6)


def test_a_given_formula_may_hold_the_parameters(heated):
    spelt_out = heated.rollout(q=1.5, s=7, u="300 + s*x", f="q*cos(t + x)")
    np.testing.assert_allclose(spelt_out.u, heated.rollout(q=1.5, s=7).u, rtol=1e-9)


def test_fields_that_depart_from_the_formulas_are_pointed_out(heated):
    earlier = heated.rollout(q=1.5, s=7)
    with pytest.warns(CurvbenchWarning, match="replaces the values of --fixed.* up to 1\\."):
        heated.rollout(q=1.5, s=8, u=earlier.u)
    with pytest.raises(CurvbenchError, match="f changes in time otherwise"):
        heated.rollout(q=1.5, s=7, f=1)
    heated.rollout(q=1.5, s=7, u=earlier.u[0], f=earlier.f + 0.1)
