"""Random systems, against a derivation in a chart's own coordinates."""

import numpy as np
import pytest
import sympy as sp

import curvbench
from curvbench.generators.build import generator_of

A, B, T = sp.symbols("A B t", real=True)
FLUXES = [
    "{p}**2*grad({own})/4",
    "{own}*grad({p})/8",
    "sin({p})*cross(n, grad({q}))/8",
    "{own}*b/2",
    "b*dot(b, grad({own}))/4",
    "dot(grad({own}), grad({own}))*grad({own})/20",
]
SOURCES = ["{p}*{q}", "dot(b, grad({p}))", "cos(x + t)*{q}", "dot(grad({p}), grad({q}))/4"]
LEFTS = ["dt({own})", "(2 + sin({p}))*dt({own})", "dt(dt({own})) + dt({own})", "8*{own}"]
WIND = "(-y, x, z/2)"

ROUND = sp.cos(A), sp.sin(A)
SURFACES = {
    "torus": (
        {"chart": "(2 + cos(v))*cos(u), (2 + cos(v))*sin(u), sin(v)", "domain": "0:2*pi,0:2*pi"},
        sp.Matrix([*((2 + sp.cos(B)) * x for x in ROUND), sp.sin(B)]),
        lambda x, y, z: (np.arctan2(y, x), np.arctan2(z, np.hypot(x, y) - 2)),
    ),
    "saddle": (
        {"height": "x*y + sin(x)/2"},
        sp.Matrix([A, B, A * B + sp.sin(A) / 2]),
        lambda x, y, z: (x, y),
    ),
    "sphere": (
        {"surface": "sphere", "resolution": 2},
        sp.Matrix([*(sp.cos(B) * x for x in ROUND), sp.sin(B)]),
        lambda x, y, z: (np.arctan2(y, x), np.arcsin(z.clip(-1, 1))),
    ),
}


def random_system(rng):
    """Each field's two sides, and its solution. A wave's flux holds no other field's slope."""
    fields, system = "uvw"[: rng.integers(1, 4)], {}
    for own in fields:
        left = LEFTS[rng.integers(len(LEFTS) - (own == "u"))]
        flux = rng.choice(FLUXES[3:] if "dt(dt" in left else FLUXES)
        sides = left, f"div(grad({own}) + {flux}) + {rng.choice(SOURCES)}"
        p, q = rng.choice(list(fields), 2)
        k = rng.uniform(-1, 1, 4).round(2)
        solution = f"sin({k[0]}*x + {k[1]}*y + {k[2]}*z + {k[3]}*t + 1)"
        system[own] = *(side.format(own=own, p=p, q=q) for side in sides), solution
    return system


def generated(system, path, **options):
    equations = [f"{left} = {right}" for left, right, _ in system.values()]
    return curvbench.generate(
        path / "x.zarr",
        equation=equations,
        solution=[f"{name} = {solution}" for name, (*_, solution) in system.items()],
        given=[f"b = {WIND}"] * any("b" in text for text in equations),
        **{"dt": 0.02, "steps": 1, "dtype": "float64"} | options,
    )


def in_coordinates(r):
    """The language's names, from the metric of the chart r."""
    tangents = r.jacobian([A, B])
    (e, f), (_, g) = (tangents.T * tangents).tolist()
    area = sp.sqrt(e * g - f**2)
    duals = tangents * sp.Matrix([[g, -f], [-f, e]]) / area**2
    names = {**dict(zip("xyz", r, strict=True)), "t": T}
    wind = sp.Matrix(sp.sympify(WIND, names))
    return names | {
        "n": tangents[:, 0].cross(tangents[:, 1]) / area,
        "b": duals * (tangents.T * wind),
        "grad": lambda u: duals * sp.Matrix([u.diff(A), u.diff(B)]),
        "div": lambda v: sum(map(sp.diff, area * duals.T * v, (A, B))) / area,
        "dot": lambda v, w: v.dot(w),
        "cross": lambda v, w: v.cross(w),
        "dt": lambda u: u.diff(T),
    }


def seeds(*quick):
    return [pytest.param(x, marks=() if x in quick else pytest.mark.slow) for x in range(12)]


@pytest.mark.parametrize("seed", seeds(2))
def test_sources_agree_with_a_derivation_from_the_metric(seed, tmp_path, record_property):
    system = random_system(np.random.default_rng(seed))
    options, r, coordinates = list(SURFACES.values())[seed % len(SURFACES)]
    data = generated(system, tmp_path, **{"resolution": 16} | options)
    one, names = data.trajectory(0), in_coordinates(r)
    names |= {name: sp.sympify(solution, names) for name, (*_, solution) in system.items()}
    a, b = coordinates(*one.vertices.values.T)
    regular = np.abs(np.cos(b)) > 0.01  # The sphere's chart has poles.
    for name, (left, right, _) in system.items():
        source = sp.lambdify([A, B, T], sp.sympify(f"{left} - ({right})", names), cse=True)
        exact = source(a[regular], b[regular], data.times[:, None])
        stored = one["f" if len(system) == 1 else f"f_{name}"].values[:, regular]
        record_property("difference", gap := np.abs(stored - exact).max() / np.abs(exact).max())
        assert gap < 1e-9


@pytest.mark.parametrize("seed", seeds(11))
def test_the_solver_is_of_third_order(seed, tmp_path, record_property):
    data = generated(random_system(np.random.default_rng(seed)), tmp_path, **SURFACES["sphere"][0])
    record_property("order", order := generator_of(data).convergence(data).order)
    assert order > 2.7
