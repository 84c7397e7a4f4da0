"""Numbers such as "drag = integral(p*nx)", from a sample's fields and its faces as given."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from sympy import Dummy, Expr, ImmutableMatrix

from curvbench.core.arrays import Array, Floats
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.fields import Field
from curvbench.datasets.schema import Header
from curvbench.datasets.shapes import Domain
from curvbench.pdes.language.calculus import SymbolicCalculus
from curvbench.pdes.language.records import INTEGRAL, RECORD
from curvbench.symbolic.formulas import VECTOR, is_vector, names_in, parse_formula, plain_name
from curvbench.symbolic.numeric import vectorize

OF_THE_SHAPE = ("x", "y", "z", "nx", "ny", "nz")
NORMAL = "n"
FUNCTIONS = (VECTOR, "dot", "cross", "norm", "where", "min", "max")
MIDPOINTS = (0, 1), (1, 2), (2, 0)  # of a face's edges: their mean is exact for quadratics
FACES = 2**18  # at once

Arguments = tuple[Dummy, ...]


@dataclass(frozen=True)
class Integral:
    name: str
    formula: str

    @classmethod
    def read(cls, text: str) -> Self:
        if not (found := RECORD.fullmatch(str(text))) or found[2] != INTEGRAL:
            raise CurvbenchError(
                f'Write a record as in "drag = integral(p*nx)", with any factor inside the '
                f"brackets, not {str(text)[:80]!r}."
            )
        return cls(found[1], found[3].strip())

    def __str__(self) -> str:
        return f"{self.name} = integral({self.formula})"

    def fields_among(self, names: Iterable[str]) -> list[str]:
        """Those that the formula holds, whole or by a component."""
        used = names_in(self.formula) - {*OF_THE_SHAPE, NORMAL}
        plain = {plain_name(name): name for name in names if isinstance(name, str)}
        wholes = {x for x in plain for part in _components(x) if part in used - plain.keys()}
        return [name for x, name in plain.items() if x in used | wholes]

    def check(self, fields: Collection[Field], chosen: Collection[str]) -> None:
        """`fields` are the ones that it holds, and `chosen` the names of the inputs and targets."""
        for name in names_in(self.formula) & {*OF_THE_SHAPE, NORMAL} & {*chosen}:
            raise CurvbenchError(f"In {self}, {name} is of the shape. Rename the field {name}.")
        _integrand(self.formula, tuple(fields))

    def of(self, domain: Domain, values: Mapping[Field, Floats]) -> Floats:
        """One number, or one for each frame. `values` has just the fields that it holds."""
        if not len(domain.mesh.faces):
            raise CurvbenchError(f"{self} needs faces, and this is a point cloud.")
        frames = max((len(x) for field, x in values.items() if field.moves), default=0)
        each = (
            {field: (x[t] if field.moves else x)[None] for field, x in values.items()}
            for t in range(frames or 1)
        )
        return np.array([self.of_batch(domain, x) for x in each]).reshape((frames,) * bool(frames))

    def of_batch(
        self,
        domain: Domain,
        values: Mapping[Field, Array],
        compiled: Callable[[Arguments, Expr], Callable[..., Array]] | None = None,
        convert: Callable[[np.ndarray], Array] = np.asarray,
    ) -> Array:
        """(sample,) from one frame of each sample. The last two arguments serve other arrays."""
        mesh, cells, total = domain.mesh, domain.tiling.cells, 0.0
        integrand = (compiled or _on_arrays)(*_integrand(self.formula, tuple(values)))
        for some in (slice(start, start + FACES) for start in range(0, len(mesh.faces), FACES)):
            areas, signs = mesh.face_areas[some], np.where(cells.flipped[some], -1, 1)
            normals = mesh.face_area_vectors[some].T * signs / areas
            for edge in MIDPOINTS:
                ends = mesh.faces[some, edge].T
                arguments = list(map(convert, (*mesh.vertices[ends].mean(axis=0).T, *normals)))
                for field, x in values.items():
                    if field.on_cells:
                        x = x[:, convert(cells.of_face[some])]
                    else:
                        x = x[:, None] if field.kind == "number" else x[:, convert(ends)].mean(1)
                    arguments += [x[..., k] for k in range(3)] if field.kind == "vector" else [x]
                total = total + (integrand(*arguments) * convert(areas / len(MIDPOINTS))).sum(-1)
        return total


def predicted_integrals(header: Header) -> dict[Integral, list[str]]:
    """Those that follow from a model's inputs and targets, each with the fields that it holds."""
    held = {Integral.read(text): names for text, names in header.integrals.items()}
    return {
        integral: names
        for integral, names in held.items()
        if integral.name not in header.field_names
        and {*names} <= {*header.field_names}
        and {*names} & {*header.targets}
    }


def _components(name: str) -> dict[str, int]:
    return {f"{name}_{axis}": k for k, axes in enumerate(("x0", "y1", "z2")) for axis in axes}


@lru_cache(64)
def _integrand(formula: str, fields: tuple[Field, ...]) -> tuple[Arguments, Expr]:
    """Its arguments are the position, the normal, and each field's components in turn."""
    arguments = [Dummy(name, real=True) for name in OF_THE_SHAPE]
    variables = dict(zip(OF_THE_SHAPE, arguments, strict=True))
    variables[NORMAL] = ImmutableMatrix(arguments[3:])
    for field in fields:
        name, is_one = plain_name(field.name), field.kind != "vector"
        arguments += (own := [Dummy(f"{name} {k}", real=True) for k in range(1 if is_one else 3)])
        parts = {} if is_one else {part: own[k] for part, k in _components(name).items()}
        variables = parts | variables | {name: own[0] if is_one else ImmutableMatrix(own)}
    functions = SymbolicCalculus((), ()).functions
    expression = parse_formula(formula, variables, {x: functions[x] for x in FUNCTIONS})
    if is_vector(expression):
        raise CurvbenchError(
            f"{formula} is a vector, and a record is one number. Integrate each component, as in "
            "integral(p*nx + tau_x)."
        )
    return tuple(arguments), expression


@lru_cache(64)
def _on_arrays(arguments: Arguments, expression: Expr) -> Callable[..., Floats]:
    function = vectorize(arguments, [expression])
    return lambda *values: function(*values)[0]
