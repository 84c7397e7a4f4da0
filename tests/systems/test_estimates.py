"""The true error is at most twice the estimate, on coarse meshes and for awkward problems."""

import numpy as np
import pytest
import pyvista
import sympy

from tests.cases import slow_except
from tests.systems.parts import field_l2, sheet, together

pytestmark = pytest.mark.filterwarnings("ignore::curvbench.CurvbenchWarning")

FLOOR = 2e-5  # Below it, a fine polyhedron differs from the smooth surface that it stands for.
R = "sqrt((x - 0.07)^2 + (y - 0.03)^2)"
EDGE = "sqrt(abs(sqrt((x - 0.07)^2 + y^2) + x - 0.07)/2)"
CORNER = "(x^2 + y^2)^(1/3)*cos(4/3*atan((x + y)/(sqrt(2*x^2 + 2*y^2) + x - y + 1e-30)))"
INCLUSION = f"where({R} < 0.3, 2/11, 1 - 9/11*0.09/({R}^2 + 1e-30))*(x - 0.07)"
SPOT = f"exp(-{R}^2/0.002)"
M = "sqrt(2e-5/0.334)"
FINS = f"(cosh(50*{M}) + sinh(50*{M})*(tanh(50*{M}) + tanh(30*{M})))"


def strip():
    return sheet(np.linspace(0, 100, 21), np.linspace(0, 20, 5))


def labelled():
    part = sheet(np.linspace(-1, 1, 81), np.linspace(-1, 1, 81))
    part.cell_data["k"] = np.where(part.cell_centers().points[:, 0] < 0.325, 1, 7.0)
    return part


def square(low=-1):
    return sheet(np.linspace(-1, 1, 9), np.linspace(low, 1, 1 + 4 * (1 - low)))


def ell():
    return together(
        sheet(np.linspace(0, 1, 5), np.linspace(0, 1, 5)),
        sheet(np.linspace(-1, 1, 9), np.linspace(-1, 0, 5)),
    )


def ribbed():
    rib = sheet(np.linspace(0, 20, 5), np.linspace(0, 30, 7), lambda y, z: (50 + 0 * y, y, z))
    return together(strip(), rib)


def tube():
    turn = np.linspace(0, 2 * np.pi, 721)
    return together(sheet(turn, np.linspace(0, 3, 4), lambda a, z: (np.cos(a), np.sin(a), z)))


def held(part, equation, exact, region="rims", **options):
    return part, exact, {"equation": equation, "fixed": f"{region}: {exact}", **options}


def started(part, equation, exact, dt, **options):
    initial = exact.replace("t", "0").replace("sqr0", "sqrt")
    return part, exact, {"equation": equation, "initial": initial, "dt": dt, "steps": 3, **options}


LAYER = "where(x < 9, 1, exp((9 - x)/2))"
STEP = {"equation": "dt(u) = lap(u)", "dt": 10, "steps": 3}
FRONT, FISHER = "1/(1 + exp((x - 30 - t/4)/2))", "1/(1 + exp((x - 20 - 5*t/sqrt(6))/sqrt(6)))^2"
PROBLEMS = {
    "boundary layer": (strip, LAYER, {"equation": "u = 4*lap(u)", "fixed": "x < 9: 1"}),
    "layer, remeshed": (
        strip,
        LAYER,
        {"equation": "u = 4*lap(u)", "fixed": "x < 9: 1", "remesh": 150},
    ),
    **{
        f"disc of radius {r}": (
            square,
            f"log(min(max({R}, {r}), 0.9)/{r})/log(0.9/{r})",
            {"equation": "lap(u) = 0", "fixed": [f"{R} < {r}: 0", f"{R} > 0.9: 1"]},
        )
        for r in (0.2, 0.005)
    },
    "re-entrant corner": held(ell, "lap(u) = 0", CORNER),
    "end of a fixed edge": held(
        lambda: square(0), "lap(u) = 0", EDGE, "rims and (y > 0 or x < 0.07 or x == 1)"
    ),
    "narrow source": held(square, f"-lap(u) = {SPOT}*(2000 - 1e6*{R}^2)", f"{SPOT} + x/50"),
    "inclusion": held(square, f"div(where({R} < 0.3, 10, 1)*grad(u)) = 0", INCLUSION),
    "materials, remeshed": held(
        labelled, "div(k*grad(u)) = 0", "min(x - 0.325, (x - 0.325)/7)", remesh=200
    ),
    "advection": held(square, "dot((1, 0, 0), grad(u)) = 0.05*lap(u)", "exp(20*(x - 1))"),
    "nonlinear": held(square, "div(u*grad(u)) = 0", "sqrt(x + 1.02)"),
    "rib, remeshed": (
        ribbed,
        f"where(z > 1e-6, cosh((30 - z)*{M})/cosh(30*{M}), "
        f"where(x > 50, cosh((100 - x)*{M})/cosh(50*{M}), "
        f"(sinh(x*{M}) + {FINS}*sinh((50 - x)*{M}))/sinh(50*{M})))/{FINS}",
        {"equation": "0.334*lap(u) = 2e-5*u", "fixed": "x == 0: 1", "remesh": 200},
    ),
    "tube, remeshed": (tube, "x*y", {"equation": "u - lap(u) = 5*x*y", "remesh": 150}),
    "cap": (
        None,
        "log((1 - min(z, 0.83))/0.17)",
        {"equation": "-lap(u) = 1", "fixed": "z > 0.83: 0", "surface": "sphere", "resolution": 1},
    ),
    "harmonic": started(
        None, "dt(u) = lap(u)", "x*y*z*exp(-12*t)", 0.05, surface="sphere", resolution=1
    ),
    "harmonic, remeshed": started(
        lambda: pyvista.Icosphere(nsub=6), "dt(u) = lap(u)", "x*y*exp(-6*t)", 0.05, remesh=100
    ),
    "narrow start": started(
        strip, "dt(u) = lap(u)", "exp(-(x - 51.3)^2/(4*t + 0.1))/sqrt(4*t + 0.1)", 5
    ),
    "step start": (
        strip,
        "erfc((x - 48.7)/sqrt(4*t))/2",
        STEP | {"initial": "where(x < 48.7, 1, 0)"},
    ),
    "sudden heat": (strip, "erfc(x/sqrt(4*t))", STEP | {"initial": "0", "fixed": "x == 0: 1"}),
    "thermal wave": started(
        strip, "dt(u) = 25*lap(u)", "exp(-x/5)*cos(2*t - x/5)", 1.3, fixed="x == 0: cos(2*t)"
    ),
    "standing wave": started(strip, "dt(dt(u)) = lap(u)", "cos(pi*x/20)*cos(pi*t/20)", 27),
    "Nagumo front": started(strip, "dt(u) = 2*lap(u) + u*(1 - u)*(u - 0.375)", FRONT, 40),
    "Fisher front": started(strip, "dt(u) = lap(u) + u*(1 - u)", FISHER, 4),
    "porous medium": started(
        strip,
        "dt(u) = div(2*max(u, 0)*grad(u))",
        "max(0, 30 - (x - 51)^2/12/(t + 1)^(2/3))/(t + 1)^(1/3)",
        2,
        refinements=3,
    ),
}
NAMES = {"where": lambda condition, a, b: sympy.Piecewise((a, condition), (b, True))}


@pytest.mark.parametrize("name", slow_except(["boundary layer", "sudden heat"], PROBLEMS))
def test_the_true_error_is_at_most_twice_the_estimate(name, solved, record_property):
    part, exact, options = PROBLEMS[name]
    data = solved(part and part(), **options, dtype="float64")
    one, formula = (
        data.trajectory(0),
        sympy.sympify(exact, NAMES | {"min": sympy.Min, "max": sympy.Max}),
    )
    later = slice(int("dt" in options), None)
    closed = sympy.lambdify(sympy.symbols("x y z t"), formula.rewrite(sympy.Piecewise), "scipy")
    truth = np.array([closed(*one.vertices.values.T, t) for t in data.times[later]])
    error = field_l2(np.atleast_2d(one.u)[later], truth, one.mass.values)
    record_property("error", error)
    record_property("estimate", estimate := data.header.estimated_error["state"])
    print(f"Error {error:.1e}, estimate {estimate:.1e}: {name}")
    assert error <= 2 * estimate + FLOOR
    assert estimate < 0.01 or "refinements" in options
