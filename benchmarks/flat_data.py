"""The flat generators against the real voids, published statistics and exact solutions.

python benchmarks/flat_data.py FOLDER, where FOLDER has Random_UnitCell_{rr,theta}_10.npy.
"""

import sys
from pathlib import Path

import numpy as np

from curvbench.generators.flat import darcy, elasticity
from curvbench.generators.flat.navier_stokes import Flow

# The mean and deviation of the 241² Darcy files, from PhysicsNeMo's examples.
PUBLISHED = {"a": (7.48, 4.50), "u": (5.75e-3, 3.88e-3)}
PUBLISHED_SIZE, SAMPLES = 241, 300


def voids(folder: Path) -> None:
    radii, theta = (np.load(folder / f"Random_UnitCell_{name}_10.npy") for name in ("rr", "theta"))
    ours = elasticity.void_radius(theta, np.linspace(0, 2 * np.pi, len(radii)))
    difference = np.abs(ours - radii.T).max()
    print(f"radii of {len(theta):,} real voids: largest difference {difference:.1e}")
    error = theta.std() / np.sqrt(2 * theta.size)
    print(f"deviation of their coefficients: {theta.std():.2f} ± {error:.2f}, and ours is 16")
    assert difference <= 1e-12


def darcy_order() -> None:
    errors = []
    for cells in (105, 210, 420):
        x, y = np.pi * np.mgrid[0 : cells + 1, 0 : cells + 1] / cells
        a, u = np.exp((x + 2 * y) / np.pi), np.sin(x) * np.sin(2 * y)
        slopes = np.pi * (np.cos(x) * np.sin(2 * y) + 4 * np.sin(x) * np.cos(2 * y))
        errors.append(np.abs(darcy.solve(a, a * (5 * np.pi**2 * u - slopes)) - u).max())
    orders = np.log2(np.divide(errors[:-1], errors[1:]))
    print(f"Darcy's order, from 106² to 211² to 421²: {orders[0]:.3f}, {orders[1]:.3f}")


def darcy_statistics() -> None:
    rng, size = np.random.default_rng(0), PUBLISHED_SIZE
    moments: dict[str, list[tuple[float, float]]] = {"a": [], "u": []}
    for _ in range(SAMPLES):
        a = darcy.coefficient(rng.standard_normal((size, size)), size)
        for name, values in {"a": a, "u": darcy.pressure(a, darcy.centres(size))}.items():
            moments[name].append((values.mean(), (values**2).mean()))
    resamples = rng.integers(SAMPLES, size=(1000, SAMPLES))
    for name, published in PUBLISHED.items():
        rows = np.array(moments[name])
        ours, errors = mean_and_deviation(rows), mean_and_deviation(rows[resamples]).std(axis=1)
        for row in zip(("mean", "deviation"), ours, errors, published, strict=True):
            print("Darcy's {}, {}: {:.4g} ± {:.1g}, published {:.3g}".format(name, *row))


def mean_and_deviation(moments: np.ndarray) -> np.ndarray:
    """From (..., sample, 2), each sample's mean and mean square."""
    mean, square = moments.mean(axis=-2).T
    return np.array([mean, np.sqrt(square - mean**2)])


def decaying_flow() -> None:
    flow, axis = Flow(80, viscosity=1e-4, forcing=0), np.arange(80) / 80
    x, y = 2 * np.pi * axis[:, None], 2 * np.pi * axis
    start = np.cos(x + 2 * y) + 2 * np.sin(2 * x - y)
    w = flow.modes(start)
    for _ in range(20):
        w = flow.advance(w)
    exact = start * np.exp(-20 * np.pi**2 * 1e-4 * 20)
    error = np.linalg.norm(flow.values(w, axis) - exact) / np.linalg.norm(exact)
    print(f"Navier–Stokes, decaying vortices at t = 20: relative error {error:.1e}")


def circular_hole() -> None:
    for rays, rings in [(96, 65), (192, 129)]:
        sigma = elasticity.stress(elasticity.plate(np.full(rays, 0.01), rings), poisson=0)
        factor = elasticity.von_mises(sigma).max() / elasticity.TRACTION
        print(
            f"stress concentration, {rays // 2} × {rings // 2} elements: {factor:.3f}, Kirsch's 3"
        )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    voids(Path(sys.argv[1]))
    darcy_order()
    darcy_statistics()
    decaying_flow()
    circular_hole()
