"""MATLAB's version 7.3, which is HDF5."""

from pathlib import Path

import h5py

from curvbench.core.arrays import Floats
from curvbench.importers.files.selection import (
    Picks,
    Shape,
    pick_piecewise,
    require_array,
    require_key,
)


def read(path: Path, key: str, shape: Shape, picks: Picks) -> Floats:
    # A lock fails on some of the read-only and network disks where such data are kept.
    with h5py.File(path, "r", locking=False) as file:
        require_key(key, list(file))
        array = file[key] if isinstance(file.get(key, getlink=True), h5py.HardLink) else None
        if not isinstance(array, h5py.Dataset) or array.external or array.is_virtual:
            raise ValueError(f"{key!r} is not an array stored in this file")
        require_array(array.dtype, (array.shape or ())[::-1], shape)
        return pick_piecewise(array.__getitem__, array.shape, picks[::-1], array.chunks).T
