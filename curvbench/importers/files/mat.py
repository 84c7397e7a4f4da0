"""MATLAB's files. SciPy reads versions 5 to 7, and holds the whole variable while it does."""

from pathlib import Path

from scipy.io import loadmat, whosmat

from curvbench.core.arrays import Floats
from curvbench.importers.files import mat73
from curvbench.importers.files.selection import Picks, Shape, pick_whole, require_key


def read(path: Path, key: str, shape: Shape, picks: Picks) -> Floats:
    with path.open("rb") as file:
        header = file.read(128)
    if header[124:] in (b"\0\2IM", b"\2\0MI") or header.startswith(b"\x89HDF"):
        return mat73.read(path, key, shape, picks)
    if header[124:] not in (b"\0\1IM", b"\1\0MI"):
        raise ValueError("it is not a MATLAB file of version 5 to 7.3")
    require_key(key, [name for name, _, _ in whosmat(path)])
    return pick_whole(loadmat(path, variable_names=[key])[key], shape, picks)
