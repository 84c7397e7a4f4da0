"""The steady tasks' sources, against torch's derivatives in a chart, with Christoffel symbols."""

import numpy as np
import pytest
import torch
from torch.func import jacfwd, vmap

from curvbench.manifolds.families.blobs import Blob
from curvbench.pdes import Poisson, VectorPoisson

RNG = np.random.default_rng(0)
BLOB = Blob.draw(RNG)
MESH = BLOB.mesh(RNG, 100)
ANGLES = torch.tensor(RNG.uniform([0.3, 0], [2.8, 6.3], (40, 2)))


def value(waves, x):
    phases = torch.tensor(waves.wavevectors) @ x + torch.tensor(np.angle(waves.amplitudes))
    return torch.tensor(np.abs(waves.amplitudes)) @ torch.cos(phases)


def embed(q):
    s = torch.stack([q[0].sin() * q[1].cos(), q[0].sin() * q[1].sin(), q[0].cos()])
    return BLOB.size * value(BLOB.waves, s).exp() * s


def metric(q):
    tangents = jacfwd(embed)(q)
    return tangents.T @ tangents


def inverse_metric(q):
    (e, f), (_, g) = metric(q)
    return torch.stack([g, -f, -f, e]).reshape(2, 2) / (e * g - f**2)


def christoffel(q):
    """Γᵏᵢⱼ, from the metric alone."""
    d = jacfwd(metric)(q)  # ∂ₖ gᵢⱼ as [i, j, k]
    lowered = (d + d.permute(0, 2, 1) - d.permute(2, 0, 1)) / 2
    return torch.einsum("kl,lij->kij", inverse_metric(q), lowered)


def made(physics, waves):
    points = vmap(embed)(ANGLES).numpy()
    return physics.manufactured(waves, points, BLOB.normal_jet(points))


def assert_agree(ours, function):
    theirs = vmap(function)(ANGLES).numpy()
    assert np.abs(ours - theirs).max() < 1e-11 * np.abs(theirs).max()


@pytest.mark.parametrize("physics", [Poisson(), Poisson(diffusivity=2, contrast=100)])
def test_poissons_source(physics):
    waves = physics.draw(np.random.default_rng(1), MESH)

    def u(q):
        return value(waves["u"], embed(q))

    def flux(q):
        a = physics.diffusivity * value(waves["g"], embed(q)).exp()
        return a * inverse_metric(q) @ jacfwd(u)(q)

    def source(q):
        return u(q) - jacfwd(flux)(q).trace() - torch.einsum("iij,j", christoffel(q), flux(q))

    fields = made(physics, waves)
    assert_agree(fields["u"], u)
    assert_agree(fields["f"], source)


def test_the_vector_source():
    waves = VectorPoisson().draw(np.random.default_rng(2), MESH)

    def v(q):
        w = torch.stack([value(part, embed(q)) for part in waves.values()])
        return inverse_metric(q) @ (w @ jacfwd(embed)(q))

    def covariant(q):
        return jacfwd(v)(q) + christoffel(q) @ v(q)

    def source(q):
        gamma, first = christoffel(q), covariant(q)
        second = jacfwd(covariant)(q) + torch.einsum("kjl,li->kij", gamma, first)
        second = second - torch.einsum("lij,kl->kij", gamma, first)
        return jacfwd(embed)(q) @ (v(q) - (second * inverse_metric(q)).sum((1, 2)))

    fields = made(VectorPoisson(), waves)
    assert_agree(fields["v"], lambda q: jacfwd(embed)(q) @ v(q))
    assert_agree(fields["f"], source)
