"""The meshes of the user's files, kept in a group of their own, which no hash sees."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import zarr

from curvbench.datasets.formats.variables import Growing, Variables, reading, store
from curvbench.manifolds.mesh import Mesh

if TYPE_CHECKING:
    from curvbench.datasets.reader import Dataset
    from curvbench.manifolds.families.shapes import Shape
    from curvbench.manifolds.original import Original

GROUP = "_original"  # No field's variable begins with an underscore.
AXES = {
    "points": ("point", "xyz"),
    "stand_ins": ("point",),
    "corners": ("corner",),
    "sizes": ("face",),
}
CHUNK = dict.fromkeys(["point", "corner", "face"], 2**16)


class OriginalsWriter:
    """Takes each trajectory's in order, and keeps equal ones once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / GROUP
        self.growing = {n: Growing(self.folder / n, x, x[0], CHUNK) for n, x in AXES.items()}
        self.counts: dict[str, list[int]] = {axis: [] for axis in CHUNK}
        self.known, self.scales, self.file_index = dict[str, int](), list[float](), list[int]()

    def append(self, original: "Original | None") -> None:
        if original and original.fingerprint not in self.known:
            self.known[original.fingerprint] = len(self.known)
            polygons = original.polygons
            stand_ins = polygons.joined(np.arange(len(original.points)))
            indices = (x.astype("i4") for x in (stand_ins, polygons.corners, polygons.sizes))
            arrays = dict(zip(AXES, (original.points, *indices), strict=True))
            for name, values in arrays.items():
                self.growing[name].append(values)
            for axis, count in {AXES[name][0]: len(x) for name, x in arrays.items()}.items():
                self.counts[axis].append(count)
            for k, field in enumerate(polygons.fields.values()):
                rows = polygons.cells if field.place == "cell" else slice(None)
                store(
                    self.folder / f"field_{len(self.scales)}_{k}",
                    (f"row_{len(self.scales)}_{k}", f"part_{k}"),
                    np.asarray(field.values[rows], float),
                    name=[*polygons.fields][k],
                    place=field.place,
                )
            self.scales.append(original.scale)
        self.file_index.append(self.known[original.fingerprint] if original else -1)

    def close(self) -> None:
        if not self.known:
            return
        for variable in self.growing.values():
            variable.close()
        for axis, counts in self.counts.items():
            store(self.folder / f"{axis}_count", ("file",), np.array(counts), sample_dimension=axis)
        store(self.folder / "scale", ("file",), np.array(self.scales))
        store(self.folder / "file_index", ("trajectory",), np.array(self.file_index, "i4"))
        zarr.create_group(self.folder)


class Part:
    """A mesh's `Shape`, which is made when a solver first asks for it."""

    def __init__(self, mesh: Mesh, original: "Callable[[], Original | None]") -> None:
        self.mesh, self.original = mesh, original

    def __call__(self) -> "Shape":
        return self._shape

    @cached_property
    def _shape(self) -> "Shape":
        from curvbench.manifolds.families.parts import part_of  # slow to import

        return part_of(self.mesh, self.original())


def original_of(dataset: "Dataset", trajectory: int) -> "Original | None":
    """None if the trajectory's mesh came from no file, or is just what the file holds."""
    from curvbench.manifolds.files.polygons import FileField, Polygons  # slow to import
    from curvbench.manifolds.original import Original

    if not (folder := dataset.path / GROUP).exists():  # Such a dataset knows only its scale.
        mesh, header = dataset.domains[dataset.shape_index[trajectory]].mesh, dataset.header
        return Original.of(mesh, header.scale) if header.recipe.get("mesh") else None
    with reading(folder, "its metadata"):
        arrays = dict(zarr.open_group(folder, mode="r", use_consolidated=False).arrays())
        variables = Variables(folder, arrays)
    if (file := int(variables.read("file_index")[trajectory])) < 0:
        return None
    starts = {axis: np.r_[0, variables.read(f"{axis}_count").cumsum()] for axis in CHUNK}
    spans = {axis: slice(*each[file : file + 2]) for axis, each in starts.items()}
    points, *indices = (variables.read(name, **spans) for name in AXES)
    stand_ins, corners, sizes = (x.astype(np.int64) for x in indices)
    fields = {
        str(array.attrs["name"]): FileField(str(array.attrs["place"]), variables.read(name))
        for name, array in sorted(arrays.items())
        if name.startswith(f"field_{file}_")
    }
    polygons = Polygons(points, corners, sizes, 0, fields, np.arange(len(sizes)), stand_ins)
    return Original(polygons, float(variables.read("scale")[file]))
