"""A user's own problem, against closed forms on a tube of radius 10 and length 100."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq

import curvbench
from curvbench import CurvbenchError, CurvbenchWarning
from curvbench.evaluation.probes import levels, work_precision
from curvbench.evaluation.probes.base import FittedModel
from curvbench.evaluation.probes.clock import Racer
from curvbench.generators.build import generator_of
from curvbench.generators.problems.recipe import ProblemRecipe
from curvbench.generators.problems.rims import renumbered
from curvbench.generators.stored import Key
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.rims import Rims
from curvbench.manifolds.triangulations import grid_faces
from curvbench.models.registry import find_model
from curvbench.solvers.spaces.grid import Grid
from tests.cases import slow_except

pytestmark = pytest.mark.filterwarnings("error::curvbench.CurvbenchWarning")

KAPPA, LENGTH = 97.0, 100.0
PERIMETER = 8 * 20 * np.sin(np.pi / 8)
PLATE = {"mesh": None, "height": "0", "domain": "0:1,0:1", "resolution": 7, "conductivity": 1}


def tube(scale=1.0, shift=0.0):
    angle, z = np.meshgrid(np.arange(8) * np.pi / 4, np.linspace(0, LENGTH, 13), indexing="ij")
    vertices = np.stack([10 * np.cos(angle), 10 * np.sin(angle), z], axis=-1).reshape(-1, 3)
    return Mesh(scale * vertices + shift, grid_faces((8, 13), (True, False)))


def saved(path, *meshes):
    lines, first = [], 1
    for mesh in meshes:
        lines += ["v " + " ".join(map(repr, point)) for point in mesh.vertices.tolist()]
        lines += ["f {} {} {}".format(*face) for face in mesh.faces + first]
        first += mesh.vertex_count
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture
def pose(tmp_path):
    usual = {"conductivity": KAPPA, "trajectories": 1, "dtype": "float64", "refinements": 2}
    usual["mesh"] = saved(tmp_path / "tube.obj", tube())

    def generate(**options):
        out = tmp_path / f"{len(list(tmp_path.iterdir()))}.zarr"
        return curvbench.generate(out, **usual | options)

    return generate


def solution(data, index=0):
    """u, z and t, which broadcast together."""
    one = data.trajectory(index)
    return one.u.values, one.vertices.values[:, 2], data.times[:, None]


def error(data, exact, index=0):
    """field_l2 of the stored truth."""
    u, z, t = solution(data, index)
    mass, first = data.domains[0].mass, data.header.order
    u, true = np.atleast_2d(u)[first:], np.atleast_2d(exact(z, t))[first:]
    variation = true - (true @ mass)[:, None] / mass.sum()
    return np.sqrt(((u - true) ** 2 @ mass).sum() / (variation**2 @ mass).sum())


def series(steady, waves, shape=np.sin):
    """The solution that starts from 293, as a sum of modes."""
    fine = np.linspace(0, LENGTH, 20_001)
    modes = shape(np.outer(waves, fine))
    weights = np.trapezoid(modes * (293 - steady(fine))) / np.trapezoid(modes**2)
    return lambda z, t: (
        steady(z) + (weights * np.exp(-KAPPA * waves**2 * t)) @ shape(np.outer(waves, z))
    )


def cooled_waves(h):
    """Of a tube that is held at z = 0: κk cos kL + h sin kL = 0."""

    def balance(k):
        return KAPPA * k * np.cos(k * LENGTH) + h * np.sin(k * LENGTH)

    step = np.pi / LENGTH
    return np.array([brentq(balance, (n + 0.5) * step, (n + 1) * step) for n in range(40)])


HALF_WAVES = (np.arange(40) + 0.5) * np.pi / LENGTH
HOT_END = {"fixed": "z < 0.01: 400"}
START = {"initial": 293, "dt": 5, "steps": 6}
LOAD = {"steady": True, "source": "exp(z/50)"}


def loaded(z):
    """κu″ = −exp(z/50), with u(0) = 0 and u′(L) = 0."""
    return 50 * (50 * (1 - np.exp(z / 50)) + np.exp(2) * z) / KAPPA


def cooled(z, h, rise=107):
    return -h * rise * z / (KAPPA + h * LENGTH)


CASES = {
    "fixed and insulated": (HOT_END | START, series(lambda z: 400 + 0 * z, HALF_WAVES)),
    "fixed and flux": (
        HOT_END | START | {"flux": "rim 2: 150"},
        series(lambda z: 400 + 150 * z / KAPPA, HALF_WAVES),
    ),
    "fixed and convective": (
        HOT_END | START | {"convection": "z > 99.9: 4, 293"},
        series(lambda z: 400 + cooled(z, 4), cooled_waves(4)),
    ),
    "steady, flux": (
        HOT_END | LOAD | {"flux": "rim 2: -150"},
        lambda z, t: 400 + loaded(z) - 150 * z / KAPPA,
    ),
    "steady, convective": (
        HOT_END | LOAD | {"convection": "rim 2: 4, 293"},
        lambda z, t: 400 + loaded(z) + cooled(z, 4, 107 + loaded(LENGTH)),
    ),
    "steady, a fin": (
        HOT_END | {"steady": True, "reaction": "0.1*(293 - u)"},
        lambda z, t: (
            293 + 107 * np.cosh((m := (0.1 / KAPPA) ** 0.5) * (z - 100)) / np.cosh(100 * m)
        ),
    ),
    "steady, nonlinear": (
        {"steady": True, "conductivity": "u^2", "fixed": ["rim 1: 1", "rim 2: 2"]},
        lambda z, t: np.cbrt(1 + 7 * z / LENGTH),
    ),
    "moving values": (
        {"initial": "exp(-z/50)*cos(z/50)", "conductivity": 125, "dt": 20, "steps": 3}
        | {"fixed": "rims: exp(-z/50)*cos(t/10 - z/50)"},
        lambda z, t: np.exp(-z / 50) * np.cos(t / 10 - z / 50),
    ),
    "nonlinear, with a moving source and flux": (
        {"initial": "2 + sin(z/30)", "conductivity": "20*u", "dt": 4, "steps": 2}
        | {"fixed": "rim 1: 2 + t/4", "flux": "rim 2: 20*(2 + t/4 + sin(z/30))*cos(z/30)/30"}
        | {"source": "1/4 - 20*(cos(z/30)^2 - (2 + t/4 + sin(z/30))*sin(z/30))/900"},
        lambda z, t: 2 + t / 4 + np.sin(z / 30),
    ),
}
LONG = "fixed and insulated", "fixed and flux", "moving values"


@pytest.mark.parametrize("case", slow_except(CASES.keys() - LONG, CASES))
def test_closed_forms_are_met_better_with_each_level_and_as_estimated(pose, case, record_property):
    options, exact = CASES[case]
    coarse, fine = (pose(**options, refinements=n) for n in (2, 3))
    size, estimate = error(coarse, exact), coarse.header.estimated_error["state"]
    order = np.log2(size / error(fine, exact))
    record_property("error, order and estimate", [size, order, estimate])
    assert size < 0.0005
    assert order > 1.3
    assert size / 2 < estimate < 4 * size


@pytest.mark.parametrize("dt", [0.5, 40])
def test_the_first_mode_decays_at_its_rate_however_long_a_frame(pose, dt, record_property):
    u, z, _ = solution(pose(initial="293 + cos(pi*z/100)", dt=dt, steps=2))
    assert u[0] == pytest.approx(293 + np.cos(np.pi * z / 100), abs=1e-12)
    rates = -np.diff(np.log(u[:, 0] - 293)) / dt
    record_property("rates", rates)
    assert rates == pytest.approx(KAPPA * (np.pi / LENGTH) ** 2, rel=0.002)


def test_the_heat_that_enters_is_stored(pose, tmp_path, record_property):
    """On its own mesh a solver keeps the balance exactly, and the truth is sampled from a finer."""
    options = {"flux": "rim 1: g", "source": "0.01*z/100", "params": {"g": (4, 6)}}
    data = pose(**options, initial=293, dt=50, steps=2, trajectories=3)
    truth, fem = data.trajectory(0), curvbench.evaluate("fem", data=data, out=tmp_path / "run")
    entered = PERIMETER * (float(truth.g) + 0.01 * LENGTH / 2) * data.times[1:]
    gaps = [
        np.abs((one.u.values[1:] - 293) @ one.mass.values / entered - 1).max()
        for one in (truth, curvbench.load(fem).rollout(g=truth.g))
    ]
    record_property("gaps", gaps)
    assert gaps[0] < 0.002
    assert gaps[1] < 1e-9


def test_a_short_pulse_is_not_stepped_over(pose):
    pulse = pose(initial="z/10^4", source="exp(-(t - 0.47)^2/0.01^2)", dt=1, steps=1)
    gain = np.average(np.diff(solution(pulse)[0], axis=0)[0], weights=pulse.domains[0].mass)
    assert gain == pytest.approx(0.01 * np.sqrt(np.pi), rel=0.01)


def test_a_fast_growth_is_not_stepped_over(pose):
    options = {"resolution": 3, "refinements": None, "initial": "1e-3", "reaction": "u*(1 - u)"}
    with warnings.catch_warnings(action="ignore"):  # It is uniform, and so hard to estimate.
        grown = pose(**PLATE | options, dt=7, steps=1)
    assert solution(grown)[0][1] == pytest.approx(1 / (1 + 999 * np.exp(-7)), rel=0.002)


def test_the_estimate_covers_the_steps_too(pose):
    data = pose(initial="z", conductivity=0, reaction="-u", dt=0.3, steps=3)
    true = error(data, lambda z, t: z * np.exp(-t))
    assert true / 2 < data.header.estimated_error["state"] < 4 * true


def test_a_symbolic_surface_stays_smooth(pose):
    data = pose(mesh=None, surface="sphere", resolution=1, conductivity=1, initial="z", dt=0.5)
    assert error(data, lambda z, t: z * np.exp(-2 * t)) < 0.01


def test_the_coarsest_sphere_has_a_fingerprint_of_its_own():
    usual, coarsest = (
        ProblemRecipe.of(surface="sphere", initial="z", resolution=n).fingerprint for n in (None, 0)
    )
    assert usual != coarsest


def test_a_closed_surface_has_a_steady_state_if_its_reaction_damps(pose):
    sphere = {"mesh": None, "surface": "sphere", "resolution": 2, "conductivity": 1}
    data = pose(**sphere, steady=True, reaction="-u - u^3", source="3*z + z^3")
    assert error(data, lambda z, t: z) < 0.002


def test_a_rim_does_not_take_in_the_chords_of_its_corners(pose):
    for region in ("rims", "x = 0 or x >= 1 | not (0 < y & y < 1)"):
        data = pose(**PLATE, steady=True, fixed=f"{region}: 0", source="sin(pi*x)*sin(pi*y)")
        x, y, _ = data.domains[0].mesh.vertices.T
        exact = np.sin(np.pi * x) * np.sin(np.pi * y) / (2 * np.pi**2)
        assert solution(data)[0] == pytest.approx(exact, abs=1e-4)
        block = generator_of(data).block([Key(0, 0)])
        assert (~block.posed(Grid(block.shape.mesh, 3))[0].is_free).sum() == 4 * 6 * 3


def test_parameters_stand_anywhere_and_reach_the_model(pose):
    ranges = {"k": (50, 100), "m": (0, 0.02), "A": (1, 2), "c": 3}
    options = {"conductivity": "k", "reaction": "-m*u", "initial": "A*c*cos(pi*z/100)"}
    data = pose(**options, params=ranges, trajectories=3, dt=5, steps=2)
    assert data.header.inputs == ["u", "k", "m"]
    for one in map(data.trajectory, range(3)):
        rate, size = float(one.k * (np.pi / 100) ** 2 + one.m), float(one.u[0, 0])
        assert 3 < size < 6
        assert one.u.values[:, 0] == pytest.approx(size * np.exp(-rate * data.times), rel=1e-3)


def test_a_parameter_in_the_equation_poses_a_problem(pose):
    options = {"mesh": None, "surface": "sphere", "resolution": 1, "refinements": 3, "steps": 1}
    data = pose(**options, conductivity="κ²", params={"κ": (1, 2)}, unforced=True)
    assert data.header.inputs == ["u", "κ"]


def test_a_region_may_move_with_a_parameter(pose):
    options = {"fixed": ["z < c: 1", "rim 2: 0"], "params": {"c": (1, 80)}}
    data = pose(**options, steady=True, trajectories=4)
    for one in map(data.trajectory, range(4)):
        z = one.vertices.values[:, 2]
        edge = float(one.c)
        assert one.u.values == pytest.approx(np.minimum((100 - z) / (100 - edge), 1), abs=1e-6)
    assert len(data.domains) > 1
    assert curvbench.evaluate("fem", data=data).metrics["field_l2"] < 1e-6


def test_random_fields_fill_their_range_and_ignore_the_number_of_trajectories(pose):
    options = {
        "initial": "random(280, 320, 100)",
        "source": "random(0, 5, 100)",
        "dt": 1,
        "steps": 2,
    }
    many, few = (pose(**options, trajectories=n) for n in (20, 3))
    start, source = many.read("u")[:, 0], many.read("f")
    assert 280 < start.min() < 283 < 317 < start.max() < 320
    assert 0 < source.min() < 0.5 < 4.5 < source.max() < 5
    assert abs(np.corrcoef(start.ravel(), source.ravel())[0, 1]) < 0.5
    assert few.read("u")[0] == pytest.approx(many.read("u")[0], rel=1e-12)


def in_units(folder, metre, shift):
    """The same problem, with lengths in which a millimetre is `metre` / 1000."""
    s = metre / 1000
    z = f"((z - {shift})/{s})"
    return curvbench.generate(
        folder / f"{metre}.zarr",
        mesh=saved(folder / f"{metre}.obj", tube(s, shift)),
        conductivity=KAPPA * s**2,
        initial=f"random(280, 300, {100 * s})",
        source=f"q*exp(-({z} - 50)^2/400)",
        fixed=f"{z} < 0.01: 310",
        convection=f"rim 2: {0.4 * s}, T",
        params={"q": (0, 5), "T": (280, 300)},
        dt=2,
        steps=3,
        trajectories=10,
        refinements=2,
    )


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    return in_units(folder, 1000, 0), in_units(folder, 1, 7)


@pytest.mark.parametrize(
    "model",
    [
        "linear",
        "fem",
        pytest.param("simulator", marks=pytest.mark.slow),
        "diffusionnet",
        "meshgraphnet",
    ],
)
def test_neither_units_nor_origin_change_a_field_or_a_score(twins, model, record_property):
    record_property(
        "fields", field_gap := np.abs(twins[0].read("u") / twins[1].read("u") - 1).max()
    )
    assert field_gap < 1e-6
    options = {"train_steps": 4, "lr": 1e-3, "budget": "smoke"} if model.endswith("net") else {}
    millimetres, metres = (curvbench.evaluate(model, data=x, **options).metrics for x in twins)
    names = "field_l2", "field_h1", "rel_l2", "rel_h1"
    record_property("scores", gap := max(abs(millimetres[x] / metres[x] - 1) for x in names))
    assert gap < 1e-3


@pytest.mark.slow
def test_the_solvers_honour_the_conditions_and_the_probes_say_what_they_can(twins):
    result = curvbench.evaluate("fem", data=twins[0], probes="all")
    errors = [rung["error"] for rung in result.probes["cost"]["front"]]
    assert len(errors) == 6  # of simulator, and of calibrated
    assert max(errors) < 0.01
    assert errors[0] == pytest.approx(result.metrics["field_l2"], rel=0.2)  # Both are linear.
    assert result.probes["cost"]["break_even_solves"] == "never"
    assert result.probes["rigid"]["field_l2"] == pytest.approx(result.metrics["field_l2"])
    assert len(result.probes["rollout"]["field_l2"]) == 3
    for name in ("resolution", "remesh", "frequency"):
        assert result.probes[name]["status"] == "not-applicable"


def test_the_data_verify_and_a_solver_that_knows_no_conditions_refuses(twins):
    assert "conditions" in curvbench.evaluate("meshfree", data=twins[0]).message
    assert curvbench.verify(twins[0]).ok


def test_no_rung_counts_as_more_accurate_than_the_truth(pose, monkeypatch):
    """The top rung repeats the truth, and its score of nearly zero would bend the front."""
    data = pose(**LOAD, fixed="rim 1: T", params={"T": (0, 9)}, trajectories=3)
    least = data.header.estimated_error["state"]
    solver = [
        levels.SolverLevel(Racer("simulator", None), n, np.array([[error**2, 1]]))
        for n, error in enumerate([16 * least, 4 * least, 1e-12])
    ]
    times = np.array([1, 1, 4, 16])[:, None, None] * np.ones(2)  # the model's first
    monkeypatch.setattr(work_precision, "levels_on", lambda *_: solver)
    monkeypatch.setattr(work_precision, "timed", lambda *_: (times, np.ones(1)))
    run = curvbench.evaluate("linear", data=data)
    own = replace(run, samples={"field_l2": [[(2 * least) ** 2, 1]]})
    cost = work_precision.run(FittedModel(find_model("linear"), None, data, own))
    assert cost["speedup"] == pytest.approx(8)


def test_a_network_can_correct_the_coarse_solver(twins):
    options = {"data": twins[0], "train_steps": 4, "lr": 1e-3, "budget": "smoke"}
    assert curvbench.evaluate("gcn", correct=True, **options).metrics["field_l2"] < 0.1


@pytest.mark.parametrize("steady", [pytest.param(False, marks=pytest.mark.slow), True])
def test_at_the_truths_own_rung_the_simulator_repeats_it(pose, steady):
    options = {"steady": True} if steady else {"initial": "1.5 + sin(z/30)", "dt": 0.1, "steps": 2}
    wave = "" if steady else "*cos(t/3)"
    data = pose(
        **options,
        conductivity="k*a*(1 + u/10)",
        coefficient="1 + z/100",
        source=f"exp(-z/50){wave}/10",
        fixed=f"rim 1: 1.5{wave} + k/10^4",
        convection="rim 2: k/100, 2",
        params={"k": (50, 100)},
        trajectories=3,
    )
    assert ("t" in data.header.inputs) != steady
    untuned = {"settings": {"tolerance": 1e-4}}
    assert curvbench.evaluate("simulator", data=data, model_args=untuned).metrics["field_l2"] < 1e-5


def test_the_resolution_probe_poses_the_problem_again_on_a_symbolic_surface(pose):
    data = pose(**PLATE, steady=True, fixed="rims: 0", source="random(0, 1, 2)", trajectories=3)
    result = curvbench.evaluate("fem", data=data, probes="resolution")
    coarser, finer = (
        result.probes["resolution"][side]["field_l2"] for side in ("coarser", "finer")
    )
    assert finer < result.metrics["field_l2"] < coarser


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fixed": "z < -1: 0"}, "matches nothing.*z from 0 to 100"),
        ({"fixed": "rim 3: 0"}, r"no rim 3.*rim 2: centre \(0, 0, 100\)"),
        ({"flux": "40 < z < 60: 1"}, "no edge of a rim"),
        ({"fixed": ["z < 1: 0", "rim 1: 1"]}, "conflict.*different values"),
        ({"fixed": ["z < 1: 0", "rim 1: t"]}, "conflict"),
        ({"fixed": "z < 1: 0", "flux": "rim 1: 0"}, "conflict"),
        ({"flux": "rims: 1", "convection": "rim 1: 1, 0"}, "conflict"),
        ({"fixed": "z > -1: 0"}, "every vertex"),
        ({"steady": True, "source": "z - 50"}, "no unique solution"),
        ({"steady": True, "convection": "rims: 0, 293"}, "no unique solution"),
        ({"steady": True, "fixed": "rims: 0", "reaction": "u - u^3"}, "no unique solution"),
        ({"steady": True, "fixed": "rims: t"}, "cannot depend on t"),
        ({"steady": True, "fixed": "rims: 0", "dt": 1}, "conflicts with --steps and --dt"),
        ({"convection": "rim 1: -1, 0"}, "must not be negative"),
        ({"convection": "rim 1: 0,4, 293"}, "Decimals take a point"),
        ({"fixed": "400"}, "Write --fixed as in"),
        ({"fixed": "z: 400"}, "Write a comparison"),
        ({"fixed": "__import__('os').getpid() > 0: 1"}, "not allowed"),
        ({"initial": "1/(z - 51)"}, "not finite"),
        ({"initial": "start.npy"}, "give the file to `curvbench predict`"),
        ({"initial": "100*(z < 50)"}, "For a step, use where"),
        ({"source": "293 - u"}, "belongs in --reaction"),
        ({"fixed": "rim 1: hot"}, "add --param hot=LOW:HIGH"),
        ({"initial": "random(2, 1)"}, "LOW < HIGH"),
        ({"initial": 0, "params": {"k": (0, 1)}}, "No formula depends on the --param k"),
        ({"initial": "z", "conductivity": "-1", "dt": 1}, "ill-posed"),
        ({"conductivity": "1 + z"}, "--coefficient"),
        ({"initial": 0, "pde": "navier-stokes"}, "problems of its own"),
        ({"initial": 0, "pde": "barkley"}, "takes no --conductivity"),
        ({"initial": 0, "solution": "x"}, "takes no --initial"),
    ],
)
def test_refusals_name_the_cause(pose, tmp_path, options, cause):
    with pytest.raises(CurvbenchError, match=cause):
        pose(**({} if "steady" in options else {"initial": 0}) | options)
    assert not list(tmp_path.glob("*.zarr"))


def test_a_blow_up_is_named(pose, tmp_path):
    with pytest.raises(CurvbenchError, match=r"blew up.*by t = (0.99|1)"):
        pose(**PLATE | {"resolution": 3}, initial=1, reaction="u^2", dt=2)
    assert not list(tmp_path.glob("*.zarr"))


def test_every_part_of_a_steady_problem_needs_an_anchor(pose, tmp_path):
    pair = saved(tmp_path / "pair.obj", tube(), tube(shift=np.array([50, 0, 0])))
    with pytest.raises(CurvbenchError, match=r"no unique solution.*part that holds \([456]"):
        pose(mesh=pair, steady=True, fixed=["rim 1: 0", "rim 2: 1"])


def test_data_that_cannot_be_scored_on_say_so(pose):
    with pytest.warns(CurvbenchWarning, match="All trajectories are the same"):
        alike = pose(**HOT_END, **START, trajectories=3)
    assert "test split repeats" in curvbench.evaluate("linear", data=alike).note
    with pytest.warns(CurvbenchWarning, match="does not vary over the surface"):
        uniform = pose(**START, source="q", params={"q": (0, 1)}, trajectories=3)
    with pytest.raises(CurvbenchError, match="no score"):
        curvbench.evaluate("fem", data=uniform)
    with pytest.warns(CurvbenchWarning, match="all but uniform"):
        pose(initial="c*z", params={"c": (1, 2)}, dt=100, steps=1, trajectories=3)
    with pytest.raises(CurvbenchError, match="lone fixed vertex"):
        pose(**START, fixed="z == 50 and x > 9.9: 400")


def test_rims_are_listed_and_keep_their_numbers(cli, tmp_path):
    rims = json.loads(cli("inspect", saved(tmp_path / "t.obj", tube()), "--json").out)["rims"]
    assert [rim["number"] for rim in rims] == [1, 2]
    assert np.allclose([rim["centre"] for rim in rims], [[0, 0, 0], [0, 0, 100]])
    assert [rim["length"] for rim in rims] == pytest.approx([PERIMETER] * 2)
    assert "rim 2: centre (0, 0, 100), length 61.2293" in cli("inspect", "t.obj").out
    leaning = Mesh(tube().vertices @ np.array([[1, 0, 0], [0, 1, 0], [-0.02, 0, 1]]), tube().faces)
    assert Rims(leaning).centres[:, 2] == pytest.approx([100, 0])
    recipe = ProblemRecipe.of(mesh="", fixed=["rim 1: 0"])
    assert renumbered(recipe, tube(), leaning).fixed == ["rim 2: 0"]


def test_the_command_line(cli, tmp_path):
    with warnings.catch_warnings(action="default"):
        outcome = cli(
            *["generate", "--mesh", saved(tmp_path / "t.obj", tube()), "--out", "t.zarr"],
            *["--conductivity", 97, "--dt", 0.5, "--steps", 2, "--trajectories", 3],
            *["--initial", 293, "--source", "q*exp(-(z-50)^2/100)", "--param", "q=0:5"],
            *["--fixed", "z < 0.01: hot", "--param", "hot=400", "--flux", "rim 2: 0"],
            *["--convection", "z > 99.9: 0.4, 293"],
        )
    assert outcome.code == 0
    assert "Warning" not in outcome.err
    assert "Estimated error" in outcome.out
    one = curvbench.Dataset("t.zarr").trajectory(0)
    assert np.array_equal(one.vertices, tube().vertices)
    assert (one.u[0] == 293).all()
    assert (one.u[1:, one.dirichlet.values] == 400).all()
    assert float(one.f.max()) == pytest.approx(float(one.q))


def test_the_command_says_which_start_it_assumed(cli):
    sphere = "--surface", "sphere", "--resolution", 1, "--trajectories", 1, "--steps", 1
    with warnings.catch_warnings(action="ignore"):  # The mesh is coarse.
        outcome = cli("generate", *sphere, "--source", "z", "--out", "s.zarr")
    assert "1 trajectory of" in outcome.out
    assert "u starts from random(-1, 1)" in outcome.out
