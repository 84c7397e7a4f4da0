"""The kinds of values that a dataset holds."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

Kind = Literal["number", "scalar", "vector"]
AXES: dict[Kind, tuple[str, ...]] = {
    "number": (),
    "scalar": ("vertex",),
    "vector": ("vertex", "xyz"),
}


@dataclass(frozen=True)
class Field:
    """One number, or a scalar or a vector in x, y and z at each vertex or on each cell."""

    name: str
    kind: Kind = "scalar"
    moves: bool = False  # whether it has a value for each frame
    on_cells: bool = False
    is_direction: bool = False  # a vector whose sign means nothing

    @classmethod
    def with_axes(cls, name: str, axes: Sequence[str]) -> Self:
        has_rows = "vertex" in axes or "cell" in axes
        kind: Kind = "vector" if "xyz" in axes else "scalar" if has_rows else "number"
        return cls(name, kind, "time" in axes, "cell" in axes)

    @property
    def axes(self) -> tuple[str, ...]:
        """Of its values in one trajectory."""
        own = ("cell", *AXES[self.kind][1:]) if self.on_cells else AXES[self.kind]
        return ("time",) * self.moves + own

    def shape(self, frames: int, vertices: int, cells: int = 0) -> tuple[int, ...]:
        sizes = {"time": frames, "vertex": vertices, "cell": cells, "xyz": 3}
        return tuple(sizes[axis] for axis in self.axes)


def channels_of(names: Iterable[str], vectors: Container[str]) -> list[slice]:
    """Where each field lies when they stand side by side: a vector takes three channels."""
    channels, end = [], 0
    for name in names:
        start, end = end, end + (3 if name in vectors else 1)
        channels.append(slice(start, end))
    return channels
