"""Datasets from the output of the user's own solver."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError
from curvbench.core.fingerprints import fingerprint
from curvbench.core.limits import require_positive
from curvbench.datasets.schema import MOVING, STATIC, Domain, Header, Split, default_split
from curvbench.datasets.writer import create_dataset
from curvbench.manifolds.limits import check_arrays
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes import make_equation


def write_arrays(
    out: Path,
    *,
    vertices: ArrayLike,
    u: ArrayLike,
    faces: ArrayLike | None = None,
    v: ArrayLike | None = None,
    f: ArrayLike | None = None,
    a: ArrayLike | None = None,
    dt: float | None = None,
    order: int | None = None,
    pde: str | None = None,
    pde_args: Mapping[str, float] | None = None,
    conductivity: str | None = None,
    reaction: str | None = None,
    mass: ArrayLike | None = None,
    dirichlet: ArrayLike | None = None,
    split: ArrayLike | None = None,
    name: str = "arrays",
    overwrite: bool = False,
) -> None:
    """Fields are (trajectory, time, vertex), or (trajectory, vertex) if constant in time.

    `u`, and `v` if there is a second field, are the targets; without a time axis the problem is
    steady. `pde` and its options state the equation, which solvers need; else `order` says whether
    a sample has one frame of input or two. Without `faces`, the vertices are a point cloud.
    Nothing is rescaled or repaired, and no vertex is prescribed unless `dirichlet` says so.
    """
    domain = _domain(vertices, faces, mass, dirichlet)
    given = {"u": u, "v": v, "f": f, "a": a}
    fields = {key: _floats(key, values) for key, values in given.items() if values is not None}
    shape = _common_shape(fields, domain.mesh.vertex_count)
    targets: list[str] = [key for key in ("u", "v") if key in fields]
    is_steady, settings = len(shape) == 2, None
    if (pde, pde_args, conductivity, reaction) != (None,) * 4:
        numbers = {key: float(value) for key, value in (pde_args or {}).items()}
        settings = dict[str, Any](
            pde=pde or "heat",
            pde_args=numbers,
            conductivity=conductivity,
            reaction=reaction,
            area=float(domain.mass.sum()),
        )
        order = _equation_order(settings, fields, order)
    if is_steady and (dt is not None or order):
        raise CurvbenchError(
            f"u has shape {shape}, with no time axis, so it takes no dt or order. "
            "One trajectory has the shape (1, time, vertex)."
        )
    order = 0 if is_steady else order or 1
    times: Floats = np.zeros(1)
    if not is_steady:
        require_positive("dt", dt)
        if order not in (1, 2) or shape[1] <= order:
            raise CurvbenchError(f"The order must be 1 or 2, and below u's {shape[1]} frames.")
        dt = float(dt or 0)
        times = dt * np.arange(shape[1])
    inputs = [key for key in fields if not (is_steady and key in targets)]
    if not inputs:
        raise CurvbenchError("A steady problem needs an input: give f or a, or give u a time axis.")
    splits = _split(split, shape[0])
    everything = (domain.mesh.vertices, domain.mesh.faces, domain.mass, domain.dirichlet, splits)
    identity = fingerprint([list(fields), settings, dt, order], *everything, *fields.values())
    header = Header(
        name=f"{name}@{identity[:6]}",
        fingerprint=identity,
        recipe={},
        inputs=inputs,
        targets=targets,
        window=order,
        order=order,
        dt=None if is_steady else dt,
        equation=settings,
        truth="numerical",
    )
    with create_dataset(
        out,
        header,
        [domain],
        fields={key: MOVING if values.ndim == 3 else STATIC for key, values in fields.items()},
        times=times,
        split=splits,
        dtype=np.result_type(*fields.values()).name,
        overwrite=overwrite,
    ) as writer:
        for chunk in writer.chunks:
            writer.write(chunk, {key: x[chunk.start : chunk.stop] for key, x in fields.items()})


def _floats(name: str, values: ArrayLike) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind not in "fiub" or not array.size or not np.isfinite(array).all():
        raise CurvbenchError(f"{name} must hold real numbers, all finite.")
    return array if array.dtype == np.float32 else array.astype(float, copy=False)


def _common_shape(fields: dict[str, Floats], vertices: int) -> tuple[int, ...]:
    shape = fields["u"].shape
    if len(shape) not in (2, 3) or shape[-1] != vertices:
        raise CurvbenchError(
            f"u has shape {shape}, but must be (trajectory, time, vertex) or (trajectory, vertex), "
            f"with {vertices} vertices."
        )
    for name, values in fields.items():
        if values.shape != shape and (name == "v" or values.shape != (shape[0], vertices)):
            raise CurvbenchError(
                f"{name} has shape {values.shape}, which does not fit u's {shape}."
            )
    return shape


def _equation_order(settings: dict[str, Any], fields: dict[str, Floats], order: int | None) -> int:
    equation = make_equation(**settings)
    needed = [*equation.fields, *(["a"] if equation.coefficient else [])]
    if sorted(needed) != sorted(set(fields) - {"f"}):
        raise CurvbenchError(f"This equation takes {', '.join(needed)} and perhaps f, and no more.")
    if fields["u"].ndim == 2 or order not in (None, equation.order):
        raise CurvbenchError(f"This equation has order {equation.order}, and u needs a time axis.")
    return equation.order


def _domain(
    vertices: ArrayLike, faces: ArrayLike | None, mass: ArrayLike | None, fixed: ArrayLike | None
) -> Domain:
    positions = _floats("vertices", vertices).astype(float)
    if positions.ndim != 2 or positions.shape[1] not in (2, 3):
        raise CurvbenchError(
            f"vertices has shape {positions.shape}, not (vertex, 3) or (vertex, 2)."
        )
    positions = np.pad(positions, [(0, 0), (0, 3 - positions.shape[1])])
    count = len(positions)
    mesh = Mesh(
        positions, np.zeros((0, 3), np.int64) if faces is None else _faces(faces, positions)
    )
    weights = np.full(count, 1 / count) if faces is None else mesh.vertex_areas
    if not (mesh.face_areas.all() and weights.all()):
        raise CurvbenchError("The mesh has a face without area, or a vertex without faces.")
    weights = weights if mass is None else _floats("mass", mass).astype(float)
    if weights.shape != (count,) or weights.min() <= 0:
        raise CurvbenchError(f"mass must hold a positive number for each of the {count} vertices.")
    prescribed = np.zeros(count, bool) if fixed is None else np.asarray(fixed)
    if prescribed.shape != (count,) or prescribed.dtype != bool:
        raise CurvbenchError(f"dirichlet must hold True or False for each of the {count} vertices.")
    return Domain(mesh, weights, prescribed)


def _faces(faces: ArrayLike, positions: Floats) -> Indices:
    corners = np.asarray(faces)
    if corners.dtype.kind not in "iu" or corners.ndim != 2 or corners.shape[1] != 3:
        raise CurvbenchError("faces must be triangles: whole numbers, shaped (face, 3).")
    try:
        check_arrays(positions, corners)
    except CurvbenchError as error:
        raise CurvbenchError(f"Cannot use this mesh. {error}") from None
    return corners.astype(np.int64)


def _split(split: ArrayLike | None, trajectories: int) -> Indices:
    splits = default_split(trajectories) if split is None else np.asarray(split)
    if splits.shape != (trajectories,) or not np.isin(splits, list(Split)).all():
        raise CurvbenchError(
            "split needs 0 (train), 1 (validation) or 2 (test) for each trajectory."
        )
    return splits.astype(np.int8)
