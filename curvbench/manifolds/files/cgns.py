"""CGNS. VTK reads its zones, and we the numbers in a base that has none, as PLAID saves them."""

from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path

import h5py
import numpy as np

from curvbench.manifolds.files import hdf5, scanning
from curvbench.manifolds.files.source import MeshSource, opening, require_distinct

READER = "vtkIOCGNSReader.vtkCGNSReader"
CALLS = (
    ("EnableAllBases",),
    ("EnableAllPointArrays",),
    ("EnableAllCellArrays",),
    ("EnableAllFaceArrays",),
    ("SetLoadBndPatch", True),
)
DATA = " data"


def source(path: Path, _scratch: Path, bases: Container[str] = ()) -> MeshSource:
    """With the zones of `bases` only, if there are any."""
    if b"ADF Database" in scanning.read_bytes(path, 32):  # The older kind of CGNS file.
        return MeshSource(path, READER, [*opening(path), *CALLS])
    calls: list[tuple] = [*opening(path), *CALLS]
    numbers, times, zones = dict[str, np.ndarray](), set[float](), list[h5py.Group]()
    with hdf5.opened(path, "CGNS") as file:
        for name, base in children(file, "CGNSBase_t"):
            arrays = (pair for pair in children(base, "DataArray_t") if holds_numbers(pair[1]))
            numbers |= {key: np.reshape(array[DATA], (1, -1)) for key, array in arrays}
            own = [zone for _, zone in children(base, "Zone_t")]
            if not own or (bases and name not in bases):
                calls.append(("SetBaseArrayStatus", name, 0))
                continue
            zones += own
            for _, clock in children(base, "BaseIterativeData_t"):
                require_distinct(stated := np.ravel(clock.get(f"TimeValues/{DATA}", [])).tolist())
                times.update(stated)
        # Unless a zone says which solution is of which time, VTK reads only the first.
        is_timed = any(name for zone in zones for name, _ in children(zone, "ZoneIterativeData_t"))
        calls.append(("SetCreateEachSolutionAsBlock", not is_timed))
        repeated = [] if is_timed else [name for zone in zones for name in _repeated(zone)]
    unreadable = dict.fromkeys(repeated, "several FlowSolution nodes hold it")
    return MeshSource(path, READER, calls, sorted(times), numbers, unreadable=unreadable)


def label(node: h5py.Group) -> str:
    return _text(node.attrs.get("label", b""))


def holds_numbers(node: h5py.Group) -> bool:
    is_array = label(node) == "DataArray_t" and DATA in node
    return is_array and _text(node.attrs.get("type", b"")) != "C1"


def children(node: h5py.Group, kind: str) -> Iterator[tuple[str, h5py.Group]]:
    for name, child in node.items():
        if isinstance(child, h5py.Group) and label(child) == kind:
            yield name, child


def location(solution: h5py.Group) -> str:
    stated = (_text(node[DATA][()].tobytes()) for _, node in children(solution, "GridLocation_t"))
    return next(stated, "Vertex")


def _repeated(zone: h5py.Group) -> Iterator[str]:
    counts = Counter(
        (name, location(solution))
        for _, solution in children(zone, "FlowSolution_t")
        for name, _ in children(solution, "DataArray_t")
    )
    for (name, _), count in counts.items():
        if count > 1:  # VTK joins NAMEX, NAMEY and NAMEZ.
            yield from {name, name.removesuffix("X")}


def _text(value: bytes | str) -> str:
    return (value if isinstance(value, str) else value.decode()).strip("\0 ")
