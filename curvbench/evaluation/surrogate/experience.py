"""What a model met in training, so that an input far outside it does not pass in silence."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import Flaw
from curvbench.datasets.reader import Dataset
from curvbench.datasets.schema import Split
from curvbench.datasets.shapes import Domain

MARGIN = 0.5  # of a range's width, on either side
ROUNDING = 1e-5  # of its largest value
SIZE_FACTOR = 2.0  # of lengths
READ_VALUES = 5e7  # frames times vertices, over the trajectories that are read
READ_SHAPES = 64
UNTESTED = "The model is untested there. Are the units the same?"


class Experience:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def doubts(self, values: Mapping[str, Floats], domain: Domain) -> Iterator[Flaw]:
        header = self.dataset.header
        for name, x in values.items():
            if name in header.targets:
                frames = x if self.dataset.fields[name].moves else x[None]
                parts = [frames[: header.window]]
                if "vertex" in self.dataset.fields[name].axes:
                    parts.append(frames[header.window :, domain.dirichlet])
                x = np.concatenate([part.reshape(-1, *frames.shape[2:]) for part in parts])
            if not x.size:
                continue
            (least, most), (low, high) = self._range(name, x), self._ranges[name]
            margin = MARGIN * (high - low) + ROUNDING * max(abs(low), abs(high))
            if least < low - margin or most > high + margin:
                what = f"The length of {name}" if self._is_vector(name) else name
                yield Flaw(
                    f"{what} is {_span(least, most)}, far outside the training data, where it is "
                    f"{_span(low, high)}. {UNTESTED}"
                )

    def doubts_of_size(self, domain: Domain) -> Iterator[Flaw]:
        size, (low, high) = _size_of(domain), self._sizes
        if not low / SIZE_FACTOR < size < high * SIZE_FACTOR:
            yield Flaw(
                f"The mesh has a radius of {size:.4g}, far outside the training data, where it is "
                f"{_span(low, high)}. {UNTESTED}"
            )

    def largest_target(self, values: Mapping[str, Floats]) -> float:
        """In training, or in these values."""
        targets = self.dataset.header.targets
        return max(np.abs(x).max() for n in targets for x in (values[n], self._ranges[n]))

    @cached_property
    def _rows(self) -> Indices:
        return np.flatnonzero(self.dataset.split == Split.TRAIN)

    @cached_property
    def _ranges(self) -> dict[str, tuple[float, float]]:
        dataset = self.dataset
        size = len(dataset.times) * dataset.domains.most_vertices
        rows, ranges = self._rows[: max(int(READ_VALUES / size), 16)], {}
        for name in dataset.field_names:
            some = self._rows if dataset.fields[name].kind == "number" else rows
            blocks = np.array_split(some, -(-len(some) // 64))
            ends = [self._range(name, x) for b in blocks for x in dataset.values(name, b.tolist())]
            ranges[name] = float(np.nanmin(ends)), float(np.nanmax(ends))
        return ranges

    @cached_property
    def _sizes(self) -> tuple[float, float]:
        shapes = np.unique(self.dataset.shape_index[self._rows])[:READ_SHAPES]
        sizes = [_size_of(self.dataset.domains[shape]) for shape in shapes]
        return min(sizes), max(sizes)

    def _is_vector(self, name: str) -> bool:
        return self.dataset.fields[name].kind == "vector"

    def _range(self, name: str, values: Floats) -> tuple[float, float]:
        x = np.linalg.norm(values, axis=-1) if self._is_vector(name) else values
        return float(np.fmin.reduce(x, None)), float(np.fmax.reduce(x, None))  # NaN is masked.


def _size_of(domain: Domain) -> float:
    """The radius of gyration, which a point cloud has too."""
    vertices, mass = domain.mesh.vertices, domain.mass
    offsets = vertices - np.average(vertices, axis=0, weights=mass)
    return float(np.sqrt(np.average((offsets**2).sum(axis=1), weights=mass)))


def _span(low: float, high: float) -> str:
    return f"{low:.4g}" if f"{low:.4g}" == f"{high:.4g}" else f"from {low:.4g} to {high:.4g}"
