"""A file's field by the name that a dataset gives it. `import` and `predict` both ask here."""

from collections.abc import Iterator, Mapping

from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.files.polygons import FileField, Polygons

ON_CELLS = "_cells"  # ends the name of a field on cells, if one on points has its own
RENAMED = "_field"  # ends the name of a field whose own name a dataset uses itself


def field_named(polygons: Polygons, name: str) -> FileField:
    if (found := by_any_name(polygons.fields).get(name)) is not None:
        return found
    if cause := polygons.unreadable.get(name):
        raise CurvbenchError(f"It has no field {name!r} that can be used: {cause}.")
    raise CurvbenchError(
        f"It has no field {name!r}. Its fields are: {', '.join(polygons.fields) or 'none'}."
    )


def by_any_name(fields: Mapping[str, FileField]) -> dict[str, FileField]:
    """With their components: NAME_2, and of a vector also NAME_z and NAMEZ."""
    return {
        alias: part for name, field in fields.items() for alias, part in _aliases(name, field)
    } | dict(fields)


def _aliases(name: str, field: FileField) -> Iterator[tuple[str, FileField]]:
    yield name + RENAMED, field
    yield name.strip(), field
    for index in range(field.values.shape[1]):
        component = FileField(field.place, field.values[:, index : index + 1])
        yield f"{name}_{index}", component
        if field.kind == "vector":
            yield f"{name}_{'xyz'[index]}", component
            yield name + "XYZ"[index], component
