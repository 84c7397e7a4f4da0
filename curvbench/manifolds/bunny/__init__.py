"""The Stanford bunny. The data are not under the code's licence: see NOTICE in this folder."""

from importlib.resources import files

import numpy as np

from curvbench.manifolds.mesh import Mesh


def bunny() -> Mesh:
    """A closed, well-shaped bunny of about 2,500 vertices, wound outwards, with z up."""
    with (files(__name__) / "bunny.npz").open("rb") as file, np.load(file) as arrays:
        return Mesh(arrays["vertices"].astype(np.float64), arrays["faces"].astype(np.int64))
