"""Records, targets, and parameters that are points."""

import numpy as np
import pytest
import pyvista

import curvbench
from curvbench import CurvbenchError
from tests.systems.parts import field_l2, sheet

pytestmark = pytest.mark.filterwarnings("error::curvbench.CurvbenchWarning")

SPHERE = {"surface": "sphere", "resolution": 2}
RISING = {"equation": "dt(u) = lap(u) + 1 - t + 2*z", "initial": "z", "dt": 1, "steps": 2}


def test_records_come_from_the_solvers_steps_and_not_from_the_frames(solved):
    """u = z + t − t²/2."""
    record = ["on = first(u > 0.25)", "off = last(u > 0.25)", "peak = max(u)", "low = min(u*2)"]
    record += ["energy = integral(u^2 + dot(grad(u), grad(u)))"]
    one = solved(**SPHERE, **RISING | {"dt": 2, "steps": 1}, record=record).trajectory(0)
    z = one.vertices.values[:, 2]
    root, is_met = np.sqrt((0.5 + 2 * z).clip(0)), z > -0.25
    is_clear = np.abs(z + 0.25) > 0.03
    np.testing.assert_allclose(
        one.on[is_clear], np.where(is_met, (1 - root).clip(0), 2)[is_clear], atol=5e-3
    )
    np.testing.assert_allclose(
        one.off[is_clear], np.where(is_met, (1 + root).clip(max=2), 0)[is_clear], atol=5e-3
    )
    np.testing.assert_allclose(one.peak, z + 0.5, atol=2e-3)
    np.testing.assert_allclose(one.low, 2 * z, atol=2e-3)
    assert one.energy.item() == pytest.approx(4 * np.pi, rel=1e-3)


def test_a_condition_may_hold_only_within_a_step(solved):
    """u = t + z/100."""
    record = ["a = first(0.3 < u < 0.301)", "b = first(u == 0.3)", "c = last(u < 0.7 and z > 0.4)"]
    options = {"equation": "dt(u) = lap(u) + 1 + z/50", "initial": "z/100", "dt": 1, "steps": 1}
    one = solved(**SPHERE, **options, record=record).trajectory(0)
    z = one.vertices.values[:, 2]
    np.testing.assert_allclose([one.a, one.b], [0.3 - z / 100] * 2, atol=1e-4)
    np.testing.assert_allclose(one.c, (0.7 - z / 100) * (z > 0.4), atol=1e-4)


def test_an_integral_resolves_its_own_regions_and_peaks(solved):
    spot = "((x - 0.4)^2 + (y - 0.6)^2)"
    record = [f"m = integral(where({spot} < 4e-4, u, 0))", f"g = integral(u*exp(-{spot}/1e-4))"]
    options = {"equation": "lap(u) = 0", "fixed": ["x == 0: 0", "x == 1: 1"], "record": record}
    one = solved(sheet(*[np.linspace(0, 1, 5)] * 2), **options).trajectory(0)
    assert [one.m.item(), one.g.item()] == pytest.approx(0.4 * np.pi * np.array([4e-4, 1e-4]), 5e-3)


@pytest.mark.slow
def test_a_distance_is_right_within_a_coarse_face(solved):
    options = {
        "equation": "u - 100*lap(u) = where(distance(site) < 5, 1, 0)",
        "params": {"site": "point"},
    }
    data = solved(
        sheet([0, 100], [0, 100]),
        **options,
        record="m = integral(u)",
        trajectories=8,
        refinements=5,
    )
    is_inside = (np.abs([data.read("site_x") - 50, data.read("site_y") - 50]) < 45).all(axis=0)
    assert is_inside.any()
    np.testing.assert_allclose(data.read("m")[is_inside], 25 * np.pi, rtol=3e-3)


def test_with_records_alone_a_dataset_is_steady(solved, tmp_path):
    options = {"equation": "dt(u) = lap(u) + q*(1 - t) + 2*z", "params": {"q": (1, 2)}}
    data = solved(
        **SPHERE, **RISING | options, record="peak = max(u)", targets="peak", trajectories=6
    )
    assert (data.header.inputs, data.header.targets, data.header.dt) == (["q"], ["peak"], None)
    for model in "simulator", "fem":
        result = curvbench.evaluate(model, data=data, out=tmp_path / model)
        assert result.metrics["field_l2"] < 0.03
    found = curvbench.load(tmp_path / "simulator").rollout(q=1.5)
    np.testing.assert_allclose(found.peak, found.vertices[:, 2] + 0.75, atol=0.02)
    assert curvbench.verify(data.path).ok


def test_an_integral_may_be_the_target(solved, tmp_path):
    options = {"equation": "u - lap(u) = 3*q*z", "params": {"q": (1, 2)}, "trajectories": 6}
    data = solved(**SPHERE, **options, record="total = integral(u^2)", targets="total")
    np.testing.assert_allclose(data.read("total"), data.read("q") ** 2 * 4 * np.pi / 3, rtol=1e-3)
    result = curvbench.evaluate("simulator", data=data, out=tmp_path / "run")
    assert result.metrics["rel_l2"] < 2e-3
    assert curvbench.load(result).rollout(q=1.5).total.item() == pytest.approx(3 * np.pi, rel=3e-3)


def test_an_integral_may_be_a_target_beside_a_field_that_is_fixed(solved):
    options = {"equation": "u - lap(u) = q*z", "fixed": "z > 0.8: q", "params": {"q": (1, 2)}}
    options |= {"record": "total = integral(u^2)", "targets": "u,total", "trajectories": 10}
    data = solved(**SPHERE, **options)
    ratios = data.read("total") / data.read("q") ** 2  # The problem is linear.
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-4)
    assert 0 < curvbench.evaluate("simulator", data=data).metrics["rel_l2"] < 0.02


def test_a_field_that_is_no_target_is_hidden_from_models(solved):
    equation = ["dt(u) = lap(u) + v", "dt(v) = lap(v)"]
    options = {"initial": ["u = random(0, 1, 4)", "v = z"], "dt": 0.1, "steps": 3}
    data = solved(**SPHERE, equation=equation, **options, targets="u", trajectories=5)
    assert data.field_names == ["u"]
    assert data.trajectory(0).v.shape == (4, 162)
    assert curvbench.evaluate("simulator", data=data).metrics["field_l2"] < 0.01


def test_a_distance_is_along_the_surface(solved, tmp_path):
    options = {"equation": "u - lap(u) = 3*cos(distance(site))", "params": {"site": "point"}}
    data = solved(surface="sphere", resolution=3, **options, trajectories=10)
    sites = np.transpose([data.read(f"site_{axis}") for axis in "xyz"])
    np.testing.assert_allclose(np.linalg.norm(sites, axis=1), 1, rtol=1e-6)
    cosines = sites @ data.read("vertices").T
    np.testing.assert_allclose(data.read("site"), np.arccos(cosines.clip(-1, 1)), atol=0.05)
    assert field_l2(data.read("u"), cosines, data.read("mass")) < 0.02
    curvbench.evaluate("simulator", data=data, out=tmp_path / "run")
    surrogate = curvbench.load(tmp_path / "run")
    for site in (0, 0, 1), "0, 0, 1.01", "0, 0, 1.1":
        found = surrogate.rollout(site=site)
        np.testing.assert_allclose(found.u, found.vertices[:, 2], atol=0.03)
    for site, cause in ((0, 0, 2), "away from the surface"), (3, "by its coordinates"):
        with pytest.raises(CurvbenchError, match=cause):
            surrogate.rollout(site=site)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"record": "at = when(u > 1)"}, "Write --record as"),
        ({"record": "u = max(u)"}, "would name two things"),
        ({"record": "m = max(w)"}, "w"),
        ({"targets": "w"}, "target"),
        ({"initial": "site", "params": {"site": "point"}}, r"distance\(site\)"),
        ({"initial": "distance(x)"}, "site=point"),
    ],
)
def test_refusals(solved, options, cause):
    with pytest.raises(CurvbenchError, match=cause):
        solved(**SPHERE, **RISING | options)


@pytest.mark.parametrize(("angle", "diffusivity"), [(0, 0.4), (90, 0.1)], ids=["along", "across"])
def test_an_anisotropic_front_moves_at_its_closed_form_speed(
    solved, angle, diffusivity, record_property
):
    """Nagumo's front, in millimetres and milliseconds, on a strip that is turned in space."""
    turn = pyvista.Transform().rotate_vector((1, 2, 3), 40)
    part, fibre = (
        sheet(np.linspace(0, 30, 31), np.linspace(0, 2, 3)),
        [np.cos(np.radians(angle)), np.sin(np.radians(angle)), 0],
    )
    part["along"], part["fibre"] = (
        part.points[:, 0],
        np.tile(turn.matrix[:3, :3] @ fibre, (part.n_points, 1)),
    )
    speed = np.sqrt(2 * diffusivity / 0.3) * (0.5 - 0.13)
    data = solved(
        part.transform(turn, inplace=False),
        equation="dt(v) = div(0.1*grad(v) + 0.3*dot(fibre, grad(v))*fibre)"
        " + v*(v - 0.13)*(1 - v)/0.3",
        initial="where(along < 2.5, 1, 0)",
        record="at = first(v > 0.5)",
        targets="at",
        dt=30 / speed,
        steps=1,
    )
    x, at = data.read("along")[0], data.read("at")[0]
    measured = 1 / np.polyfit(x[(x > 9) & (x < 25)], at[(x > 9) & (x < 25)], 1)[0]
    record_property("error", measured / speed - 1)
    print(f"{measured:.5f} for {speed:.5f}")
    assert measured == pytest.approx(speed, rel=0.005)


def test_a_formula_for_a_prediction_is_in_the_files_coordinates(solved, tmp_path):
    data = solved(**SPHERE, trajectories=3, steps=3)
    curvbench.evaluate("persistence", data=data, out=tmp_path / "run")
    (ball := pyvista.Icosphere(radius=30, nsub=2, center=(100, 0, 0))).save(tmp_path / "ball.vtk")
    found = curvbench.load(tmp_path / "run").rollout(
        1, tmp_path / "ball.vtk", u="exp(-(x - 130)^2/400)", f=0
    )
    np.testing.assert_allclose(
        found.u[0], np.exp(-((ball.points[:, 0] - 130) ** 2) / 400), atol=1e-5
    )


@pytest.mark.slow
def test_calibrated_follows_fibres_to_an_activation_map(solved, tmp_path):
    part = sheet(np.linspace(0, 16, 17), np.linspace(0, 16, 17))
    part.cell_data["fibre"] = np.tile([0.8, 0.6, 0], (part.n_cells, 1))
    equation = "dt(v) = div(0.3*grad(v) + 0.9*dot(fibre, grad(v))*fibre) + 2*v*(v - 0.1)*(1 - v)"
    options = {"initial": "where(distance(site) < 4, 1, 0)", "params": {"site": "point"}, "dt": 15}
    data = solved(
        part,
        equation=equation,
        **options,
        record="at = first(v > 0.5)",
        targets="at",
        steps=3,
        trajectories=20,
    )
    result = curvbench.evaluate(
        "calibrated", data=data, model_args={"refinements": 0}, out=tmp_path / "run"
    )
    assert "substeps" in result.chosen["settings"]
    assert result.metrics["field_l2"] < 0.05
    at = curvbench.load(result).rollout(site=(8, 8, 0)).at.values.reshape(17, 17)
    assert at[2, 16] > 1.8 * at[16, 14] > 0  # Both are 10 mm away, across and along the fibres.
