"""A small dataset that is scored by rollouts, with no solver behind it."""

import numpy as np

import curvbench
from curvbench.manifolds.triangulations import icosphere

STEPS, TESTED = 4, 3


def decaying_waves(path, is_ragged=False):
    """u and v turn into each other. The last trajectories are the test's."""
    rng, samples = np.random.default_rng(0), []
    for index, split in enumerate(["train"] * 6 + ["validation"] * 2 + ["test"] * TESTED):
        ball = icosphere(1 + index % 2 * is_ragged)
        start = np.sin(ball.vertices @ rng.normal(size=(3, 2))) @ [1, 1j]
        z = start * (0.9 * np.exp(0.5j)) ** np.arange(STEPS + 1)[:, None]
        mesh = {"vertices": ball.vertices, "faces": ball.faces}
        samples.append(mesh | {"u": z.real, "v": z.imag, "split": split})
    return curvbench.Dataset.from_samples(path, samples, targets=["u", "v"], dt=1.0)


def true_frames(data):
    """Of each test trajectory: (time, vertex, channel)."""
    tested = map(data.trajectory, range(-TESTED, 0))
    return [np.stack([one.u.values, one.v.values], axis=-1).astype(float) for one in tested]
