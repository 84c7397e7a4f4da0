"""One trajectory's fields, in the form in which they are drawn or exported."""

from dataclasses import replace

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import lookup
from curvbench.datasets.carrying import for_export
from curvbench.datasets.fields import Field
from curvbench.datasets.reader import Dataset
from curvbench.manifolds.mesh import Mesh
from curvbench.plotting.compared_runs import Course, course
from curvbench.plotting.surface import Panel
from curvbench.scoring.stepping import Forecast


class Canvas:
    """To draw a field on cells, each face gets vertices of its own, so that none is blurred."""

    def __init__(
        self, dataset: Dataset, trajectory: int, field: str | None, *, is_export: bool
    ) -> None:
        self.dataset, self.trajectory = dataset, trajectory
        self.domain = dataset.domains[dataset.shape_index[trajectory]]
        header, kinds = dataset.header, dataset.fields
        self.targets = [n for n in header.targets if kinds[n].kind != "number"] or header.targets
        exported = [*header.field_names, *header.others * bool(header.integrals)]
        self.names = [field] if field else exported if is_export else self.targets
        on_cells = (lookup("field", name, kinds).on_cells for name in self.names)
        self._is_parted = any(on_cells) and not is_export

    @property
    def mesh(self) -> Mesh:
        mesh = self.domain.mesh
        corners = np.arange(mesh.faces.size).reshape(-1, 3)
        return Mesh(mesh.vertices[mesh.faces.ravel()], corners) if self._is_parted else mesh

    def stored(self, name: str) -> Panel:
        field, (values,) = self.dataset.fields[name], self.dataset.values(name, [self.trajectory])
        return Panel(name, self._spread(field, values, len(self.dataset.times)))

    def course(self, name: str, rollout: bool, forecast: Forecast) -> Course:
        field = replace(self.dataset.fields[name], moves=True)
        parts = vars(course(self.dataset, self.trajectory, name, rollout, forecast)).values()
        own = (x[:, 0] if field.kind == "number" else x for x in parts)
        return Course(*(self._spread(field, x, len(x)) for x in own))

    def _spread(self, field: Field, values: Floats, frames: int) -> Floats:
        """To the vertices of `mesh`. In an export, cells go to the faces."""
        values = for_export(field, values, self.domain, frames)
        if not self._is_parted:
            return values
        return values.repeat(3, 1) if field.on_cells else values[:, self.domain.mesh.faces.ravel()]
