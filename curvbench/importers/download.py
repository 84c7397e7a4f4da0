"""Finds a published file in the user's folder, reads it, and says what is wrong with it."""

import filecmp
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np
from scipy.io.matlab import MatReadError

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError
from curvbench.importers.files import mat, npy, pt
from curvbench.importers.files.selection import Shape

DEPTH = 4  # of folders within the user's
READERS = {".npy": npy.read, ".mat": mat.read, ".pt": pt.read}
# What the readers and their libraries raise on a damaged file.
FAULTS = (
    ValueError,
    TypeError,
    OSError,
    EOFError,
    LookupError,
    RuntimeError,
    BadZipFile,
    MatReadError,
    zlib.error,
)


@dataclass(frozen=True)
class Download:
    path: Path
    address: str  # where it is published

    @classmethod
    def find(cls, folder: Path, name: str, address: str) -> Self:
        if not folder.is_dir():
            raise CurvbenchError(f"{folder} is not a folder. Name the one that holds {name}.")
        levels = (sorted(folder.glob("*/" * depth + name)) for depth in range(DEPTH + 1))
        paths = [path for level in levels for path in level if path.is_file()]
        if not paths:
            raise CurvbenchError(
                f"There is no {name} in {folder}, or up to {DEPTH} folders below it. "
                f"Download it from {address} and unpack any archive."
            )
        for other in paths[1:]:
            if not (other.samefile(paths[0]) or filecmp.cmp(other, paths[0], shallow=False)):
                raise CurvbenchError(
                    f"{paths[0]} and {other} differ. Name a folder that holds only one of them."
                )
        return cls(paths[0], address)

    def read(self, shape: Shape, picks: dict[int, Indices], key: str = "") -> Floats:
        """In float32. `picks` has the ascending indices to keep, for the axes not kept whole."""
        indices = [picks.get(axis, np.arange(size)) for axis, size in enumerate(shape)]
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                values = READERS[self.path.suffix](self.path, key, shape, indices)
            if not np.isfinite(values).all():
                first = np.unravel_index(np.isfinite(values).argmin(), values.shape)
                place = tuple(int(kept[i]) for kept, i in zip(indices, first, strict=True))
                raise ValueError(f"the value at {place} is not finite in float32")
        except FAULTS as fault:
            raise CurvbenchError(
                f"Cannot import {self.path}: {str(fault).rstrip('.')}. Expected "
                f"{repr(key) if key else 'an array'} of shape {shape}, as published at "
                f"{self.address}"
            ) from None
        return values
