"""Truth is called exact only if the formulas are smooth, and the mesh resolves them."""

import json

import numpy as np
import pytest

import curvbench
from curvbench import CurvbenchError, CurvbenchWarning, generate

pytestmark = pytest.mark.filterwarnings("error::curvbench.CurvbenchWarning")

TUBE, TWO_TURNS = "cos(u), sin(u), v", "0:2*pi,0:2*pi"
MOEBIUS = "(2 + v*cos(u/2))*cos(u), (2 + v*cos(u/2))*sin(u), v*sin(u/2)"
WRUNG = "(2 + cos(v + u/4))*cos(u), (2 + cos(v + u/4))*sin(u), sin(v + u/4)"


def solution(text, surface="torus", k=(1, 2), **options):
    return {"surface": surface, "solution": text, "params": {"k": k}, **options}


def chart(text, domain=None):
    return {"chart": text, "domain": domain}


def on_torus(**options):
    return {"surface": "torus", **options}


KINK = solution("asin(sin(x))*sin(k+t)")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (KINK, "kink at x = -?1.571"),
        (solution("sin(k*x + t) + acos(cos(y + 0.1))/100"), "kink at y = -0.1"),
        (solution("exp(-k*t)*sqrt(1 - cos(x)^2)"), "kink at x = 0,"),
        (solution("exp(-k*t)*acos(z)", "sphere"), "kink at z = -?1,"),
        (solution("k*t + atan(y/(x - 0.1))"), "jumps"),
        (solution("k*t + tanh(1e5*(x - 0.1))"), "jumps"),
        (solution("k*t + ((x - 0.1)^2)^0.75"), "no second derivative"),
        (solution("k*t + sqrt((x - 0.3)^2 + (y - 0.2)^2)", "sphere"), "kink at x = 0.3, y = 0.2"),
        (solution("k*t + 1/((x - 0.3)^2 + y^2)", "wrinkle"), "not finite at x = 0.3, y = 0"),
        (solution("k*t + asin(sin(3*z))", "shapes"), "kink"),
        (solution("k*x*asin(sin(t + 1.565))"), "kink at t = 0.005796"),  # between two frames
        (solution("t + sqrt((x - k)^2 + 1e-12)", k=(2.9, 9), trajectories=200), "k = 2.9"),
        (solution("k*t + atan(y/(1.0000001 - x))", None, **chart(TUBE, "0:2*pi,0:3")), "jumps"),
        ({"height": "sqrt(x^2 + y^2)"}, "kink at x = 0, y = 0"),
        (on_torus(pde="heterogeneous-heat", coefficient="2 + tanh(1e5*y - 1e4)"), "jumps"),
        (on_torus(conductivity="2 + tanh(1e6*u)"), "jumps or is not finite at u = 0"),
        (on_torus(reaction="1/u"), "not finite at u = 0"),
        (chart("(1+2*cos(v))*cos(u), (1+2*cos(v))*sin(u), 2*sin(v)", TWO_TURNS), "collapses"),
        (chart("u*v, u, v^2"), r"collapses.* = \(0, 0\)"),
        (chart("1 - u^2, u - u^3, v"), "kink of 90°"),
    ],
)
def test_wrong_truth_is_refused_wherever_the_fault_lies(tmp_path, options, cause):
    with pytest.raises(CurvbenchError, match=cause):
        generate(tmp_path / "d", **{"trajectories": 3} | options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "diagnostic", "remedy"),
    [
        (chart(MOEBIUS, "0:6.28,-0.5:0.5"), "twist.* slit", {"domain": "0:5,-0.5:0.5"}),
        (chart(WRUNG, "0:6.28,0:2*pi"), "twist.* slit", {"domain": "0:5,0:2*pi"}),
        (chart(TUBE + " + u/6", "0:6.28,0:3"), "twist", chart(TUBE, "0:2*pi,0:3")),
        (chart(TUBE, "0:4*pi,0:3"), "covered twice", {"domain": "0:2*pi,0:3"}),
        (chart("u^2, u^3 - u, v", "-1.3:1.4,0:3"), "crosses itself", {"domain": "-0.8:1.4,0:3"}),
        (solution("sin(8*k*x + t)"), "Raise --resolution", {"resolution": 128}),
        (solution("sin(k*x + 500*t)"), "smaller --dt", {"dt": 1e-3}),
        (on_torus(conductivity="1 + abs(u)"), "kink", {"conductivity": "1 + sqrt(u^2 + 0.01)"}),
    ],
)
def test_doubtful_data_come_with_a_remedy_that_works(tmp_path, options, diagnostic, remedy):
    with pytest.warns(CurvbenchWarning, match=diagnostic):
        generate(tmp_path / "doubtful", trajectories=2, **options)
    assert "warning" in {check.status for check in curvbench.verify(tmp_path / "doubtful").checks}
    generate(tmp_path / "sound", trajectories=2, **options | remedy)


@pytest.mark.parametrize(
    ("options", "cause", "remedy"),
    [
        (chart(TUBE, "0:6.28,0:3"), "only 0.0032.* slit", {"domain": "0:2*pi,0:3"}),
        (on_torus(pde="wave", dt=2e-4, dtype="float32"), "--dtype float64", {"dtype": "float64"}),
    ],
)
def test_misleading_data_are_refused_with_a_remedy_that_works(tmp_path, options, cause, remedy):
    with pytest.raises(CurvbenchError, match=cause):
        generate(tmp_path / "d", trajectories=2, **options)
    generate(tmp_path / "d", trajectories=2, **options | remedy)


@pytest.mark.parametrize(
    "options", [on_torus(pde="wave", dt=2e-4), solution("300 + sin(k*x + t)/10") | {"dt": 1e-3}]
)
def test_the_precision_holds_what_a_model_must_predict(tmp_path, options):
    data = generate(tmp_path / "d", trajectories=2, **options)
    assert data.arrays["u"].dtype == np.float64
    assert {check.status for check in curvbench.verify(data).checks} <= {"ok", "not checked"}


@pytest.mark.parametrize(
    "options",
    [
        {"height": "sin(sqrt(x^2 + y^2))/sqrt(x^2 + y^2)", "domain": "-6:6"},
        {"height": "(1 - cos(sqrt(x^2 + y^2)))/(x^2 + y^2)"},
        {"height": "(x^2 + y^2)^1.5", "domain": "-0.5:0.5"},
        solution("sqrt(k)*log(4 + x + t)", k=(0, 1)),
        on_torus(conductivity="sqrt(slope)", reaction="u*(1 - abs(u))"),
        chart("sin(v)*cos(u), sin(v)*sin(u), cos(v)", "0:6.28319,0.01:3.13"),
        chart("u*cos(v), u*sin(v), v/5", "-1:1,0:12"),
        chart("(1 + u/50)*cos(u), (1 + u/50)*sin(u), v", "0:4*pi,0:2"),  # a scroll
        chart("v*cos(u), v*sin(u), u/40", "0:4*pi,1:2"),  # a shallow ramp
    ],
)
def test_what_only_looks_singular_is_taken(tmp_path, options):
    generate(tmp_path / "d", trajectories=3, **options)


def test_verify_fails_a_kink_that_was_stored_unchecked(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "curvbench.generators.on_surfaces.SurfaceGenerator.diagnostics", [], raising=False
        )
        data = generate(tmp_path / "d", **KINK, trajectories=5)
    report = curvbench.verify(data.path)
    assert report.scores["finite_elements"] > 100
    assert [check.name for check in report.checks if not check.ok] == ["truth"]


def test_doubtful_truth_is_not_called_exact(cli):
    command = "generate --surface torus --trajectories 3 --param k=1:2 --overwrite --out d"
    assert "is exact" in cli(*command.split(), "--solution", "sin(k*x + t)").out
    assert "is exact" not in cli(*command.split(), "--solution", "sin(40*k*x + t)").out


def test_verify_does_not_pass_a_check_that_it_did_not_make(cli):
    u = np.random.default_rng(0).normal(size=(10, 2, 3))
    data = curvbench.Dataset.from_arrays("d", vertices=np.eye(3), faces=[[0, 1, 2]], u=u, dt=0.1)
    assert "not checked origin" in cli("verify", "d").out
    report = json.loads(cli("verify", "d", "--json").out)
    assert report["ok"]
    assert [c["status"] for c in report["checks"] if c["name"] == "origin"] == ["not checked"]
    assert curvbench.verify(data) == curvbench.verify("d")

    cli("generate", "--surface", "sphere", "--unforced", "--trajectories", 3, "--out", "simulated")
    assert "not checked residual" in cli("verify", "simulated").out


def test_verify_takes_a_tasks_name():
    assert {check.status for check in curvbench.verify("sphere/heat").checks} == {"ok"}
