"""Writes a new folder of tests/fixtures: files that every later release must open."""

import sys
from contextlib import chdir
from pathlib import Path

import curvbench
from curvbench.evaluation.registry import BUILT_IN, find_model

TINY = {"width": 6, "heads": 1, "layers": 2, "modes": 2, "rank": 4, "sensors": 4}


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    with chdir(folder):
        small = {"resolution": 7, "trajectories": 5}
        curvbench.generate("wave.zarr", surface="wrinkle", pde="heterogeneous-wave", **small)
        curvbench.generate("shapes.zarr", surface="shapes", **small)
        curvbench.generate("two-fields.zarr", surface="torus", pde="gray-scott", **small)
        for data in ("shapes.zarr", "two-fields.zarr"):
            curvbench.evaluate("fem", data=data, out="runs", probes="rigid")
        for name in BUILT_IN:
            size = {key: value for key, value in TINY.items() if find_model(name).takes(key)}
            curvbench.evaluate(name, data="wave.zarr", budget="smoke", model_args=size, out="runs")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
