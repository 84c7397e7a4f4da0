"""A few numbers for each frame of each sample, which are close only where the frames are."""

from collections.abc import Mapping, Sequence

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.datasets.fields import Field
from curvbench.datasets.shapes import Domain

WAVES, MOST_ROWS = 12, 50_000  # a field is sketched by its integrals against them, at so many rows


class Sketches:
    """The waves lie in space, so the order of the rows does not matter.

    A field's sketch is (frame, number): its mean, and then its variation against each wave.
    """

    def __init__(self, fields: Sequence[Field]) -> None:
        self.fields, self.shapes = fields, list[Floats]()
        self._kept = {field.name: list[Floats]() for field in fields}

    def __getitem__(self, field: Field) -> Floats:
        """(sample, frame, number)."""
        return np.array(self._kept[field.name])

    def add(self, domain: Domain, values: Mapping[str, Floats]) -> None:
        points = domain.mesh.vertices
        if not self.shapes:
            rng, self._centre = np.random.default_rng(0), points.mean(axis=0)
            sizes = np.geomspace(1, 20, WAVES) / (np.linalg.norm(np.ptp(points, axis=0)) or 1)
            self._waves = rng.normal(size=(3, WAVES)) * sizes
            self._phases = rng.uniform(0, 2 * np.pi, WAVES)
        self.shapes.append(self._weighted(points, domain.mass)[2].sum(axis=0, keepdims=True))
        for field in self.fields:
            x = np.asarray(values[field.name], float)
            x = x if field.moves else x[None]
            if field.kind == "number":
                self._kept[field.name].append(np.nan_to_num(x)[:, None])
                continue
            rows = (
                (domain.tiling.centres, domain.tiling.areas)
                if field.on_cells
                else (points, domain.mass)
            )
            some, shares, waves = self._weighted(*rows)
            columns = x.reshape(*x.shape[:2], -1)[:, some]
            means = shares @ np.nan_to_num(columns) / (shares @ ~np.isnan(columns)).clip(1e-30)
            variation = waves.T @ np.nan_to_num(columns - means[:, None])
            self._kept[field.name].append(np.c_[means, variation.reshape(len(x), -1)])

    def _weighted(self, points: Floats, mass: Floats) -> tuple[slice, Floats, Floats]:
        some = slice(None, None, 1 + len(mass) // MOST_ROWS)
        waves = np.cos((points[some] - self._centre) @ self._waves + self._phases)
        return (
            some,
            (shares := mass[some] / mass[some].sum()),
            np.nan_to_num(waves * shares[:, None]),
        )
