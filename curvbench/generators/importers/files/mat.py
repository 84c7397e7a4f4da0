"""MATLAB's files. They are column-major, so both versions are read with their axes reversed."""

from pathlib import Path

from curvbench.core.arrays import Floats
from curvbench.generators.importers.files import mat5, mat73
from curvbench.generators.importers.files.selection import Picks, Shape


def read(path: Path, key: str, shape: Shape, picks: Picks) -> Floats:
    with path.open("rb") as file:
        header = file.read(128)
        if header[124:] in (b"\0\1IM", b"\1\0MI"):
            return mat5.read(file, "<" if header.endswith(b"IM") else ">", key, shape, picks)
    if header[124:] in (b"\0\2IM", b"\2\0MI") or header.startswith(b"\x89HDF"):
        return mat73.read(path, key, shape, picks)
    raise ValueError("it is not a MATLAB file of version 5 to 7.3")
