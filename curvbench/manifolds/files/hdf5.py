"""HDF5 files, which several formats keep their arrays in."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from curvbench.manifolds.files import scanning


@contextmanager
def opened(path: Path, format_name: str) -> Iterator[h5py.File]:
    scanning.read_bytes(path, 1024)  # It says why a file cannot be read at all.
    # A lock fails on some of the read-only and network disks where results are kept.
    with scanning.expecting(format_name), h5py.File(path, locking=False) as file:
        yield file
