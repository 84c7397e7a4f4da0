"""A record such as "drag = integral(p*nx)", from tensors of the fields that it holds."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from curvbench.core.arrays import like
from curvbench.datasets.fields import Field
from curvbench.datasets.integrals import MIDPOINTS, Integral, integrand_of
from curvbench.datasets.shapes import Domain
from curvbench.evaluation.surrogate.module.expressions import evaluated


def integrated(integral: Integral, domain: Domain, values: Mapping[Field, Tensor]) -> Tensor:
    """(batch,), by the rule of `Integral.of`: at the middle of each face's edges."""
    mesh, cells, first = domain.mesh, domain.tiling.cells, next(iter(values.values()))
    ends, areas = mesh.faces[:, MIDPOINTS].reshape(-1, 2).T, mesh.face_areas
    face = np.arange(len(areas)).repeat(len(MIDPOINTS))
    normals = mesh.face_area_vectors * (np.where(cells.flipped, -1, 1) / areas)[:, None]
    columns = [like(x, first) for x in (*mesh.vertices[ends].mean(axis=0).T, *normals[face].T)]
    for field, x in values.items():
        if field.kind == "number":
            x = x[:, None]
        elif field.on_cells:
            x = x[:, like(cells.of_face[face].astype(int), x)]
        else:
            x = x[:, like(ends, x)].mean(1)
        columns += x.unbind(-1) if field.kind == "vector" else [x]
    symbols, expression = integrand_of(integral.formula, tuple(values))
    density = evaluated(expression, dict(zip(symbols, columns, strict=True)).__getitem__, first)
    return (density * like(areas[face] / len(MIDPOINTS), first)).sum(-1)
