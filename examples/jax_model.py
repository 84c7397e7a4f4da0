"""A model in JAX, which is trained here. It enters in two ways, and scores the same in both.

python examples/jax_model.py blobs/barkley
curvbench evaluate --model examples/jax_model.py:JaxModel --task blobs/barkley --keep-predictions
curvbench evaluate --predictions rollouts.npy --rollout --task blobs/barkley --name JaxFile

The script prints the --declare to add to either. Any time series of scalar fields will do.
"""

import sys
import time
from itertools import pairwise
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import curvbench

SMOOTHINGS, WIDTH, STEPS, BATCH, RATE = (1, 4, 16), 64, 2000, 1024, 5e-3


def features(state, mesh):
    """Each vertex's state (…, vertex, channel), and how its surroundings differ at three scales."""
    neighbours = (mesh.adjacency > 0).astype(float)
    average = neighbours / neighbours.sum(axis=1)[:, None]
    found, smooth = [state], np.moveaxis(state, -2, 0)
    for count in range(1, max(SMOOTHINGS) + 1):
        smooth = (average @ smooth.reshape(len(smooth), -1)).reshape(smooth.shape)
        found += [np.moveaxis(smooth, 0, -2) - state] * (count in SMOOTHINGS)
    return np.concatenate(found, axis=-1)


@jax.jit
def network(layers, x):
    for layer in layers[:-1]:  # The last row of each is its bias.
        x = jnp.tanh(x @ layer[:-1] + layer[-1])
    return x @ layers[-1][:-1] + layers[-1][-1]


def step(layers, state, mesh):
    """The next state itself, and not its change, so that tanh keeps a rollout bounded."""
    return np.asarray(network(layers, features(state, mesh)), float)


class JaxModel(curvbench.Predictor):
    """All that curvbench needs to drive the rollouts itself."""

    needs = ("mesh",)

    def __init__(self, weights="weights.npz"):
        with np.load(weights) as stored:
            self.layers = list(stored.values())

    def predict(self, inputs):
        return step(self.layers, inputs.current, inputs.domain.mesh)


def trajectories(data, split, most=None):
    """Each one's frames (time, vertex, channel), and its mesh."""
    for row in np.flatnonzero(data.split == split)[:most]:
        one = data.trajectory(int(row))
        frames = np.stack([one[name].values for name in data.header.targets], axis=-1)
        yield frames.astype(float), curvbench.Mesh(one.vertices.values, one.faces.values)


def train(data):
    """On single steps, by Adam with a falling rate."""
    pairs = [(features(u[:-1], mesh), u[1:]) for u, mesh in trajectories(data, 0, 100)]
    x, y = (
        np.concatenate([a.reshape(-1, a.shape[-1]) for a in side])
        for side in zip(*pairs, strict=True)
    )
    rng, sizes = np.random.default_rng(0), [x.shape[1], WIDTH, WIDTH, y.shape[1]]
    layers = [rng.normal(0, a**-0.5, (a + 1, b)).astype(np.float32) for a, b in pairwise(sizes)]

    @jax.jit
    def update(layers, means, squares, x, y, rate):
        slopes = jax.grad(lambda layers: jnp.mean((network(layers, x) - y) ** 2))(layers)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, slopes)
        squares = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * g**2, squares, slopes)
        moved = jax.tree.map(lambda w, m, s: w - rate * m / (s**0.5 + 1e-8), layers, means, squares)
        return moved, means, squares

    state = layers, *2 * [jax.tree.map(np.zeros_like, layers)]
    for count in range(STEPS):
        some = rng.integers(len(x), size=BATCH)
        state = update(*state, x[some], y[some], RATE * (1 - count / STEPS))
    return state[0]


def rollout(layers, frames, mesh):
    """Only the first frame is used. Every later one is the model's own."""
    states = [frames[0]]
    for _ in frames[1:]:
        states.append(step(layers, states[-1], mesh))
    return np.stack(states[1:])


if __name__ == "__main__":
    name = sys.argv[1]
    data = curvbench.Dataset(name) if Path(name).exists() else curvbench.load_task(name)
    start = time.perf_counter()
    np.savez("weights.npz", *(layers := train(data)))
    hours, parameters = (time.perf_counter() - start) / 3600, sum(x.size for x in layers)
    # (time, point, channel), with the vertices of all test trajectories end to end.
    rollouts = [rollout(layers, *one) for one in trajectories(data, 2)]
    np.save("rollouts.npy", np.concatenate(rollouts, axis=1))
    print(f"--declare steps={STEPS},parameters={parameters},device-hours={hours:.2g}")
