"""Draws the manual's picture of each problem file in examples/problems."""

import tempfile
from pathlib import Path

from PIL import Image

import curvbench

ROOT = Path(__file__).parents[1]

for file in sorted((ROOT / "examples/problems").glob("*.toml")):
    with tempfile.TemporaryDirectory() as folder:
        data = curvbench.generate(Path(folder, "x.zarr"), config=file, trajectories=1, workers=1)
        curvbench.plot(data, out=(drawn := Path(folder, "x.png")))
        with Image.open(drawn) as picture:
            picture.thumbnail((800, 800))
            picture.convert("RGB").quantize(128).save(ROOT / f"docs/gallery/{file.stem}.png")
