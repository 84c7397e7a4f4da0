"""What is kept of each of the user's samples: its fields where they lie, and its integrals."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError, unknown
from curvbench.datasets.checking import fill_values
from curvbench.datasets.fields import Field
from curvbench.datasets.given import RESERVED, GivenSample
from curvbench.datasets.integrals import Integral
from curvbench.datasets.shapes import Domain
from curvbench.symbolic.formulas import names_in

ROUND_OFF = 1e-7  # of an integral's terms. A millionth of that, of another number.
FEW = 3  # samples, which show the size of those terms


class SampleContents:
    """The `first` sample decides the kinds of the fields."""

    def __init__(
        self,
        first: GivenSample,
        inputs: Sequence[str],
        targets: Sequence[str],
        directions: Sequence[str],
        records: Sequence[str],
        is_timed: bool,
    ) -> None:
        self.targets, chosen = targets, [*inputs, *targets]
        integrals = list(map(Integral.read, records))
        made = [integral.name for integral in integrals]
        present = [name for name in first.sample if name not in (*RESERVED, *made)]
        held = {integral: integral.fields_among(present) for integral in integrals}
        read = [n for n in chosen if n not in made] + [n for names in held.values() for n in names]
        timed = [n for n in targets if n not in made] or read
        self.frames = first.frames(timed) if is_timed else None
        fields = {name: first.field(name, self.frames) for name in read}
        fields |= {name: _direction(name, fields, targets) for name in directions}
        self.integrals = {x: [fields[name] for name in names] for x, names in held.items()}
        for integral, own in self.integrals.items():
            if made.count(name := integral.name) > 1 or name in RESERVED:
                raise CurvbenchError(f"{name!r} is taken. Give the record another name.")
            try:
                integral.check(own, chosen)
            except CurvbenchError as error:
                names = ", ".join(map(str, present)) or "none"
                raise CurvbenchError(f"{error} The sample's fields are: {names}.") from None
            fields[name] = Field(name, "number", any(field.moves for field in own))
        self.fields = [fields[name] for name in dict.fromkeys([*chosen, *fields])]
        self.has_cells = bool(integrals) or any(field.on_cells for field in self.fields)
        if self.has_cells and "cell" in fields:
            raise CurvbenchError("Beside fields on cells, 'cell' cannot name a field.")
        self.masked = list[str]()
        self._uniform = list(targets)  # those that have not varied so far
        self._first: dict[str, float] = {}  # of each number
        self._facing, self._terms = dict[int, str](), dict.fromkeys(made, 0.0)
        self._peaks, self._labels = {name: list[float]() for name in fields}, list[str]()

    @property
    def declared(self) -> list[str]:
        """What the values alone do not say."""
        marked = (repr(x) for x in self.fields if x.on_cells or x.is_direction)
        return [*marked, *map(str, self.integrals)]

    def domain_of(self, given: GivenSample) -> Domain:
        return replace(given.domain, cells=given.cells) if self.has_cells else given.domain

    def values_of(
        self, given: GivenSample, domain: Domain, frames: int, window: int
    ) -> dict[str, Floats]:
        made = {integral.name: integral for integral in self.integrals}
        values = {
            field: given.values(field, frames, may_be_masked=field.name in self.targets)
            for field in self.fields
            if field.name not in made
        }
        found = {field.name: x for field, x in values.items()}
        for name, integral in made.items():
            found[name] = _value(integral, domain, {x: values[x] for x in self.integrals[integral]})
        self._labels.append(given.label)
        self._note_integrals(domain, values)
        for field in self.fields:
            self._peaks[field.name].append(np.fmax.reduce(np.abs(found[field.name]), None))
            if field.name in self.targets:
                self._note_mask(field, found[field.name], domain, window)
                self._note_variation(
                    field, found[field.name][window:] if window else found[field.name]
                )
        return {field.name: found[field.name] for field in self.fields}

    def require_useful(self) -> None:
        """Once every sample has been seen."""
        for name, peaks in self._peaks.items():
            for place in np.flatnonzero(fill_values(np.array(peaks))):
                raise CurvbenchError(
                    f"In {self._labels[place]}, {name} is {peaks[place]:.3g} in size, which stands "
                    "for a missing value. Leave that sample out, or in a target, make it NaN."
                )
        numbers = [x.name for x in self.fields if x.kind == "number" and x.name in self.targets]
        sizes = {name: np.fmax.reduce(self._peaks[name]) for name in numbers}
        for name, size in sizes.items():
            if (
                0
                < size
                < ROUND_OFF * self._terms.get(name, np.fmax.reduce([*sizes.values()]) / 1e6)
            ):
                raise CurvbenchError(
                    f"The target {name} is at most {size:.2g}, which is round-off. Leave it out."
                )
        for name in self._uniform:
            if np.isnan(self._peaks[name]).all():
                raise CurvbenchError(f"The target {name} is masked everywhere. Leave it out.")
            if name not in self._first:
                raise CurvbenchError(
                    f"The target {name} never varies over the surface, so it has no relative "
                    "error. Leave it out; of a tensor S, name the others, as in S_0,S_1."
                )
            if len(self._labels) > 1:
                raise CurvbenchError(
                    f"The target {name} is {self._first[name]:.3g} in every sample, so it has no "
                    "relative error. Leave it out."
                )

    def _note_integrals(self, domain: Domain, values: Mapping[Field, Floats]) -> None:
        for integral, fields in self.integrals.items():
            if integral.name in self.targets and len(self._labels) <= FEW:
                size = replace(integral, formula=f"abs({integral.formula})").of(
                    domain, {x: values[x] for x in fields}
                )
                self._terms[integral.name] = max(self._terms[integral.name], float(size.max()))
        if signed := [x for x in self.integrals if names_in(x.formula) & {"n", "nx", "ny", "nz"}]:
            self._facing.setdefault(domain.facing(domain.tiling.cells.flipped), self._labels[-1])
            if self._facing.keys() >= {1, -1}:
                raise CurvbenchError(
                    f"The normals of {self._facing[1]} face out, and those of {self._facing[-1]} "
                    f"in, so {signed[0]} would change its sign. Save them all one way."
                )

    def _note_mask(self, field: Field, values: Floats, domain: Domain, window: int) -> None:
        if not (is_masked := np.isnan(values[..., 0] if field.kind == "vector" else values)).any():
            return
        if "vertex" in field.axes and (is_masked & domain.dirichlet).any():
            raise CurvbenchError(f"{field.name} is masked at a vertex where it is prescribed.")
        if window and is_masked.reshape(len(values), -1)[:-1].all(axis=1).any():
            raise CurvbenchError(
                f"{field.name} is masked in the whole of a frame that a model must step from."
            )
        self.masked += [field.name] * (field.name not in self.masked)

    def _note_variation(self, field: Field, values: Floats) -> None:
        if field.name not in self._uniform or not (known := values[~np.isnan(values)]).size:
            return
        if field.kind == "number":
            varies = (known != self._first.setdefault(field.name, known[0])).any()
        elif field.kind == "vector":
            varies = known.any()
        else:
            varies = (np.fmax.reduce(values, -1) > np.fmin.reduce(values, -1)).any()
        if varies:
            self._uniform.remove(field.name)


def _direction(name: str, fields: Mapping[str, Field], targets: Sequence[str]) -> Field:
    if name not in fields:
        raise unknown("direction", name, fields)
    if fields[name].kind != "vector":
        raise CurvbenchError(f"{name} is a {fields[name].kind}, so it cannot be a direction.")
    if name in targets:
        raise CurvbenchError(
            f"The direction {name} cannot be a target, since an error would depend on its signs. "
            "Predict the products of its components, which do not."
        )
    return replace(fields[name], is_direction=True)


def _value(integral: Integral, domain: Domain, values: Mapping[Field, Floats]) -> Floats:
    for field in (field for field, x in values.items() if np.isnan(x).any()):
        raise CurvbenchError(f"{field.name} is masked in part, so {integral} has no value.")
    if not np.isfinite(value := integral.of(domain, values)).all():
        raise CurvbenchError(f"{integral} is not finite.")
    return value
