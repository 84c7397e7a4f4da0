"""Writes a new folder of tests/fixtures: files that every later release must open."""

import sys
from contextlib import chdir
from functools import partial
from pathlib import Path

import curvbench
from curvbench.evaluation.registry import BUILT_IN, find_model

TINY = {"width": 6, "heads": 1, "layers": 2, "modes": 2, "rank": 4, "sensors": 4}
TINY_ON_GRIDS = TINY | {
    "width": 4,
    "heads": 2,
    "max_width": 4,
    "scales": 3,
    "head_width": 2,
    "copies": 1,
}


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    with chdir(folder):
        small = {"resolution": 7, "trajectories": 5}
        curvbench.generate("wave.zarr", surface="wrinkle", pde="heterogeneous-wave", **small)
        curvbench.generate("shapes.zarr", surface="shapes", **small)
        curvbench.generate("two-fields.zarr", surface="torus", pde="gray-scott", **small)
        for data in ("shapes.zarr", "two-fields.zarr"):
            curvbench.evaluate("fem", data=data, out="runs", probes="rigid")
        flat = partial(curvbench.generate, surface="flat", trajectories=3)
        flat("flat-darcy.zarr", pde="darcy", resolution=8)
        flat(
            "flat-navier-stokes.zarr",
            pde="navier-stokes",
            resolution=8,
            pde_args={"viscosity": 1e-3},
        )
        flat("flat-elasticity.zarr", pde="elasticity", trajectories=2)
        for name in BUILT_IN:
            if "grid" in find_model(name).needs:  # Long enough that every weight matters.
                run(name, TINY_ON_GRIDS, data="flat-darcy.zarr", epochs=30, out="runs-flat")
            else:
                run(name, TINY, data="wave.zarr", out="runs")


def run(name: str, size: dict[str, int], **options) -> None:
    size = {key: value for key, value in size.items() if find_model(name).takes(key)}
    curvbench.evaluate(name, budget="smoke", model_args=size, **options)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
