"""pyvista in a process of its own, since VTK crashes on some damaged files and prints on others.

`read` starts this file as a script, and keeps that process for the next call. It imports nothing
of curvbench, so as to start quickly.
"""

import atexit
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

POLYHEDRA = 15, 16, 41, 42  # The types of cell whose faces only VTK knows.
FACET = -1  # The type that we give to a face on the boundary of such cells.
# VTK warns of these, and then reads the mesh and its fields as they are.
HARMLESS = re.compile(
    r"(?i)locate key|information ?(key|block)|file version|can ?not set attribute|"
    r"no zones in base|skipping BC_t"
)
Output = dict[str, Any]
_idle: dict[int, subprocess.Popen] = {}  # By its owner's id, so that a fork starts its own.


def read(
    path: str, step: int, reader: str | None, calls: Sequence[tuple], times: Sequence[float]
) -> Output | str:
    """The file's `blocks`, `numbers` and `times`, or else what is wrong with it.

    `step` chooses among the `times`, or else its own. `reader` is a class of VTK's, as MODULE.NAME,
    in place of pyvista's choice, and `calls` are the methods that set it up, with their arguments.
    """
    for _ in range(2):  # A crash may be the late effect of an earlier file.
        process = _idle.pop(os.getpid(), None) or _start()
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                assert process.stdin
                assert process.stdout
                pickle.dump((path, step, reader, calls, times), process.stdin)
                process.stdin.flush()
                reply = pickle.load(process.stdout)
                _idle[os.getpid()] = process
                return reply
        finally:
            if process is not _idle.get(os.getpid()):
                _stop(process)
    return "The reader crashed"


def _start() -> subprocess.Popen:
    return subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ
        | {"PYTHONPATH": os.pathsep.join(sys.path), "HDF5_USE_FILE_LOCKING": "FALSE"},
    )


def _stop(process: subprocess.Popen | None) -> None:
    if process:
        with suppress(OSError), process:
            process.kill()


atexit.register(lambda: _stop(_idle.get(os.getpid())))


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while True:
        request = pickle.load(sys.stdin.buffer)
        try:
            reply: Output | str = _load(*request)
        except Exception as error:
            reply = str(error) or type(error).__name__
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
        del reply


def _load(
    path: str, step: int, kind: str | None, calls: Sequence[tuple], times: Sequence[float]
) -> Output:
    import pyvista

    # VTK only logs a fault, and carries on with what it has.
    with pyvista.VtkErrorCatcher() as log:
        if kind:
            module, name = kind.split(".")
            reader = getattr(import_module(f"vtkmodules.{module}"), name)()
        else:
            reader = pyvista.get_reader(path).reader
        for method, *arguments in calls:
            getattr(reader, method)(*arguments)
        reader.UpdateInformation()
        found = reader.GetOutputInformation(0).Get(reader.GetExecutive().TIME_STEPS())
        times = times or found or ()
        reader.UpdateTimeStep(times[step]) if times else reader.Update()
    # The readers of XML report damage as errors, but the others may only warn of it.
    remarks = [] if reader.IsA("vtkXMLReader") else log.warning_events
    remarks = [event for event in remarks if not HARMLESS.search(event.alert)]
    if complaints := log.error_events + remarks:
        raise ValueError(
            complaints[0].alert.partition(" for file")[0].replace(path, Path(path).name)
        )
    whole = reader.GetOutputDataObject(0)
    parts = map(pyvista.wrap, _leaves(whole))
    return {
        "blocks": [_block(part) for part in parts if part.n_points],
        "numbers": _arrays(whole.GetFieldData()),
        "times": times,
    }


def _leaves(whole: Any) -> Iterator[Any]:
    if not whole.IsA("vtkCompositeDataSet"):
        yield whole
        return
    parts = whole.NewIterator()
    parts.InitTraversal()
    while not parts.IsDoneWithTraversal():
        yield parts.GetCurrentDataObject()
        parts.GoToNextItem()


def _block(part: Any) -> dict[str, Any]:
    """A grid with polyhedra comes as its surface."""
    grid = cells = part.cast_to_unstructured_grid()
    nodes, types = grid.cell_connectivity, np.array(grid.celltypes, np.int16)
    if np.isin(types, POLYHEDRA).any():
        solids = [kind for kind in np.unique(types) if _is_solid(grid, kind)]
        surface = grid.extract_surface(algorithm="dataset_surface", nonlinear_subdivision=0)
        cells = surface.cast_to_unstructured_grid()
        nodes = cells.point_data["vtkOriginalPointIds"][cells.cell_connectivity]
        sources = types[cells.cell_data["vtkOriginalCellIds"]]
        types = np.where(np.isin(sources, solids), FACET, np.array(cells.celltypes, np.int16))
    return {
        "vertices": np.asarray(grid.points, np.float64),
        "nodes": np.asarray(nodes, np.int64),
        "sizes": np.diff(np.asarray(cells.cell_offsets, np.int64)),
        "types": types,
        "arrays": {"point": _arrays(grid.GetPointData()), "cell": _arrays(cells.GetCellData())},
        "numbers": _arrays(part.GetFieldData()),
    }


def _is_solid(grid: Any, kind: int) -> bool:
    return grid.GetCell(int((grid.celltypes == kind).argmax())).GetCellDimension() == 3


def _arrays(data: Any) -> dict[str, np.ndarray]:
    """(row, component) for each array that holds numbers."""
    import pyvista

    found = (data.GetArray(index) for index in range(data.GetNumberOfArrays()))
    return {
        array.GetName(): np.asarray(pyvista.convert_array(array)).reshape(
            -1, array.GetNumberOfComponents()
        )
        for array in found
        if array is not None and array.GetName()
    }


if __name__ == "__main__":
    _serve()
