"""Datasets from the output of the user's own solver."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from curvbench.core.arguments import FormulaText, typed
from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError
from curvbench.core.fingerprints import fingerprint
from curvbench.core.limits import require_positive
from curvbench.datasets.checking import checked_domain, checked_floats, require_no_fill
from curvbench.datasets.fields import Field
from curvbench.datasets.kinship import Kinship
from curvbench.datasets.schema import Header, Split
from curvbench.datasets.source import InMemory
from curvbench.datasets.splits import drawn_split, given_split
from curvbench.datasets.writer import write_dataset
from curvbench.pdes import make_equation


@typed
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
    conductivity: FormulaText | None = None,
    reaction: FormulaText | None = None,
    mass: ArrayLike | None = None,
    dirichlet: ArrayLike | None = None,
    split: ArrayLike | None = None,
    name: str = "arrays",
    overwrite: bool = False,
) -> None:
    """`Dataset.from_arrays` describes the arguments."""
    domain = checked_domain(vertices, faces, mass, dirichlet)
    given = {"u": u, "v": v, "f": f, "a": a}
    fields = {
        key: checked_floats(key, _by_name(values))
        for key, values in given.items()
        if values is not None
    }
    for key, x in fields.items():
        require_no_fill(key, x)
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
        dt, order = float(dt or 0), int(order)
        times = dt * np.arange(shape[1])
    inputs = [key for key in fields if not (is_steady and key in targets)]
    if not inputs:
        raise CurvbenchError("A steady problem needs an input: give f or a, or give u a time axis.")
    values = {Field(key, moves=x.ndim == 3): x for key, x in fields.items()}
    kinship = Kinship([*values], targets)
    for row in range(shape[0]):
        kinship.add(domain, {key: x[row] for key, x in fields.items()})
    if split is None:
        splits = drawn_split(kinship, shape[0], None)
    else:
        splits = given_split(kinship, _split(split, shape[0]), None, "trajectory {}".format)
    everything = (domain.mesh.vertices, domain.mesh.faces, domain.mass, domain.dirichlet, splits)
    identity = fingerprint([list(fields), settings, dt, order], *everything, *fields.values())
    header = Header(
        name=f"{name}@{identity[:6]}",
        fingerprint=identity,
        inputs=inputs,
        targets=targets,
        window=order,
        order=order,
        dt=None if is_steady else dt,
        equation=settings,
    )
    dtype = np.result_type(*fields.values()).name
    write_dataset(
        out, InMemory(header, [domain], values, times, splits, dtype), overwrite=overwrite
    )


def _by_name(values: Any) -> ArrayLike:
    """An xarray's dimensions go to the places that their names have, and the others fill in."""
    dims = getattr(values, "dims", ())
    places = {"trajectory": 0, "vertex": len(dims) - 1} | ({"time": 1} if len(dims) == 3 else {})
    named = {places[dim]: dim for dim in dims if dim in places}
    others = (dim for dim in dims if dim not in named.values())
    order = [named.get(place) or next(others) for place in range(len(dims))]
    return values.transpose(*order) if named else values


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


def _split(split: ArrayLike, trajectories: int) -> Indices:
    splits = np.asarray(split)
    if splits.shape != (trajectories,) or not np.isin(splits, list(Split)).all():
        raise CurvbenchError(
            "split needs 0 (train), 1 (validation) or 2 (test) for each trajectory."
        )
    return splits.astype(np.int8)
