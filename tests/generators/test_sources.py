"""Sources against a derivation that shares nothing with ours.

Here the surfaces and equations are typed afresh, the operator is the textbook one in a chart,
div Y = ∂ᵢ(√g Yⁱ)/√g, and torch differentiates it.
"""

import numpy as np
import pytest
import torch
from torch import cos, exp, sin, stack

import curvbench
from curvbench.generators.build import make_generator
from curvbench.generators.recipe import Recipe
from curvbench.generators.stored import Key

# A tilted axis keeps the polar chart's poles off the icosphere's vertices.
TILT = torch.linalg.qr(torch.tensor([[1, 2, 3], [3, 1, 7], [5, 9, 2.0]], dtype=torch.float64))[0]


def graph(height):
    return lambda p, q: stack([p, q, height(p, q)]), lambda x: (x[0], x[1])


SURFACES = {  # the chart, and its inverse
    "sphere": (
        lambda p, q: TILT @ stack([sin(p) * cos(q), sin(p) * sin(q), cos(p)]),
        lambda x: ((TILT.T @ x)[2].acos(), (TILT.T @ x)[1].atan2((TILT.T @ x)[0])),
    ),
    "torus": (
        lambda p, q: stack([(2 + cos(q)) * cos(p), (2 + cos(q)) * sin(p), sin(q)]),
        lambda x: (x[1].atan2(x[0]), x[2].atan2(x[0].hypot(x[1]) - 2)),
    ),
    "elliptic-paraboloid": graph(lambda x, y: x * x + y * y),
    "hyperbolic-paraboloid": graph(lambda x, y: x * x - y * y),
    "wrinkle": graph(lambda x, y: (x * x + y * y) * cos(x) * sin(y) * exp(-(x * x + y * y) / 10)),
}
EQUATIONS = {  # the order, and κ(|∇u|, a)
    "heat": (1, lambda s, a: 1),
    "wave": (2, lambda s, a: 1),
    "heterogeneous-heat": (1, lambda s, a: a),
    "heterogeneous-wave": (2, lambda s, a: a),
    "p-laplacian": (1, lambda s, a: s),
    "double-phase": (1, lambda s, a: 1 + a * s),
}


def d(y, x):
    return torch.autograd.grad(y.sum(), x, create_graph=True, materialize_grads=True)[0]


def source(surface, vertices, time, order, kappa, solution, coefficient):
    embed, invert = surface
    chart = [c.clone().requires_grad_() for c in invert(torch.tensor(vertices.T))]
    t = torch.full_like(chart[0], time).requires_grad_()
    position = embed(*chart)
    tangents = stack([stack([d(x, c) for x in position], -1) for c in chart], 1)
    metric = tangents @ tangents.mT
    u = solution(position, t)
    partials = stack([d(u, c) for c in chart], -1)
    gradient = torch.linalg.solve(metric, partials)
    slope = (gradient * partials).sum(-1).sqrt()
    volume = torch.linalg.det(metric).sqrt()
    weight = volume * kappa(slope, coefficient(position, t), u)
    divergence = sum(d(weight * gradient[:, i], c) for i, c in enumerate(chart)) / volume
    return ((d(u, t) if order == 1 else d(d(u, t), t)) - divergence).detach().numpy()


def cosines(waves):
    size, phase, k, omega = map(
        torch.tensor,
        (abs(waves.amplitudes), np.angle(waves.amplitudes), waves.wavevectors, waves.frequencies),
    )
    return lambda x, t: size @ cos(k @ x + omega[:, None] * t + phase[:, None])


@pytest.mark.parametrize("pde", EQUATIONS)
@pytest.mark.parametrize("surface", SURFACES)
def test_random_sources(surface, pde, record_property):
    generator = make_generator(Recipe(surface=surface, pde=pde))
    key, (order, kappa) = Key(2, 5), EQUATIONS[pde]
    a = generator.family.coefficient(key)
    expected = source(
        SURFACES[surface],
        generator.domains([key])[0].mesh.vertices,
        generator.times[-1],
        order,
        lambda s, a, u: kappa(s, a),
        cosines(generator.family.waves(key)),
        lambda x, t: exp(cosines(a.g)(x, t) / 2) if a else None,
    )
    error = np.abs(generator.trajectories([key])["f"][0, -1] - expected).max()
    record_property("error", error)
    assert error < 1e-9


@pytest.mark.parametrize(
    ("options", "kappa", "reaction"),
    [
        ({"pde_args": {"p": 2.5, "q": 4}}, lambda s, a, u: s**0.5 + a * s**2, lambda u: 0),
        (
            {"conductivity": "a*(1 + u^2)/sqrt(1 + slope^2)", "reaction": "u - u^3"},
            lambda s, a, u: a * (1 + u * u) / (1 + s * s).sqrt(),
            lambda u: u - u**3,
        ),
    ],
)
def test_the_users_formulas_as_stored(tmp_path, options, kappa, reaction):
    data = curvbench.generate(
        tmp_path / "own.zarr",
        surface="torus",
        pde="double-phase",
        solution="sin(k*x + t) * z + y^2/4 + x/7",
        coefficient="2 + cos(y - t)",
        params={"k": (1.5, 1.5)},
        trajectories=1,
        dt=0.3,
        dtype="float64",
        **options,
    )
    expected = source(
        SURFACES["torus"],
        data.read("vertices"),
        0.3,
        1,
        kappa,
        lambda x, t: sin(1.5 * x[0] + t) * x[2] + x[1] ** 2 / 4 + x[0] / 7,
        lambda x, t: 2 + cos(x[1] - t),
    )
    expected -= reaction(data.read("u")[0, 1])
    np.testing.assert_allclose(data.read("f")[0, 1], expected, atol=1e-9, rtol=0)


def test_sources_on_a_random_shape():
    generator, key = make_generator(Recipe(surface="shapes", pde="p-laplacian")), Key(2, 9)
    h, kx, ky, phase = torch.tensor(generator.shape(key).values).reshape(4, -1, 1)
    expected = source(
        graph(lambda x, y: (h * cos(kx * x + ky * y + phase)).sum(0)),
        generator.domains([key])[0].mesh.vertices,
        0,
        1,
        lambda s, a, u: s,
        cosines(generator.family.waves(key)),
        lambda x, t: None,
    )
    made = generator.trajectories([Key(2, 0), key])
    np.testing.assert_allclose(made["f"][1, 0], expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize("p", [2, 2.5, 3, 4])
def test_the_source_has_its_limit_where_the_gradient_vanishes(tmp_path, p):
    options = {"pde": "p-laplacian", "pde_args": {"p": p}, "trajectories": 1, "resolution": 3}
    data = curvbench.generate(tmp_path / "d", height="0", solution="x^2 + y^2 + t", **options)
    assert data.read("f")[0, 0, 4] == (1 - 4 if p == 2 else 1)
