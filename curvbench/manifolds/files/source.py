"""A file for VTK to read, with what VTK would miss in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from curvbench.core.errors import CurvbenchError


@dataclass(frozen=True)
class MeshSource:
    path: Path
    reader: str | None = None  # as `vtk_process.read` takes it, and so are the `calls`
    calls: Sequence[tuple] = ()
    times: Sequence[float] = ()  # in place of those that VTK finds
    numbers: Mapping[str, np.ndarray] = field(default_factory=dict)  # (time or 1, component)
    columns: Mapping[str, list[int]] = field(default_factory=dict)  # the file's, among VTK's
    unreadable: Mapping[str, str] = field(default_factory=dict)  # as in `Polygons`


def opening(path: Path) -> list[tuple]:
    """The calls after which a reader knows what the file holds."""
    return [("SetFileName", str(path.absolute())), ("UpdateInformation",)]


def require_distinct(times: Sequence[float]) -> None:
    """Of the frames at one time, VTK takes the first, or all."""
    values, counts = np.unique(np.asarray(times, float), return_counts=True)
    if (counts > 1).any():
        raise CurvbenchError(
            f"It holds the time {values[counts > 1][0]:g} twice, as after a restart. Export it "
            "with one frame for each time."
        )
