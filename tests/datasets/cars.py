"""Ellipsoids with a pressure at their vertices or on their cells, and boxes of quads."""

import numpy as np

from curvbench.manifolds.triangulations import icosphere


def area_vectors(vertices, faces):
    a, b, c = vertices[faces.T]
    return np.cross(b - a, c - a) / 2


def lumped(vertices, faces):
    areas = np.linalg.norm(area_vectors(vertices, faces), axis=1)
    return np.bincount(faces.ravel(), areas.repeat(3)) / 3


def car(index, subdivisions=None):
    """`p` is on the faces, and is rough. `heat` is at the vertices."""
    rng = np.random.default_rng(index)
    ball = icosphere(1 + index % 2 if subdivisions is None else subdivisions)
    vertices, speed = ball.vertices * rng.uniform(0.7, 1.3, 3), rng.uniform(1, 2)
    centres = vertices[ball.faces].mean(axis=1)
    return {
        "vertices": vertices,
        "faces": ball.faces,
        "speed": speed,
        "cost": 100 + speed**2,
        "p": speed * centres[:, 0] + 0.1 * rng.normal(size=len(centres)),
        "shear": np.cross(centres, [0, 0, speed]) + 0.1,
        "heat": 300 + speed * vertices[:, 2],
    }


def cars(count=10, **options):
    """The last three are for the test, and the two before them for validation."""
    splits = ["train"] * (count - 5) + ["validation"] * 2 + ["test"] * 3
    return [car(i, **options) | {"split": split} for i, split in enumerate(splits)]


def ring(index, around=8, across=6):
    """A torus of bent quads, with as many cells as vertices. Each is two of `faces`."""
    rng = np.random.default_rng(index)
    i, j = np.divmod(np.arange(around * across), across)
    phi, theta = 2 * np.pi * i / around, 2 * np.pi * j / across
    radius = 2 + np.cos(theta)
    vertices = np.c_[radius * np.cos(phi), radius * np.sin(phi), np.sin(theta)]
    vertices += 0.05 * rng.normal(size=vertices.shape)
    steps = (0, 0), (1, 0), (1, 1), (0, 1)
    quads = np.transpose([(i + a) % around * across + (j + b) % across for a, b in steps])
    return quads, {
        "vertices": vertices,
        "faces": quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3),
        "face_cell": np.arange(len(quads)).repeat(2),
        "p": vertices[quads].mean(axis=1)[:, 0] + rng.normal(size=len(quads)),
    }
