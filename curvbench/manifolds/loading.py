"""From a mesh file to a surface that is fit for simulation, or to a report on it."""

from collections.abc import Container
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from curvbench.core.errors import CurvbenchError
from curvbench.manifolds import remeshing
from curvbench.manifolds.files import read_polygons, triangles_of
from curvbench.manifolds.files.scanning import collected_warnings
from curvbench.manifolds.original import Original
from curvbench.manifolds.quality import complaints, quality
from curvbench.manifolds.repair import LoadedMesh, clean, make_manifold, repair
from curvbench.manifolds.rims import Rims
from curvbench.manifolds.topology import Edges

__all__ = ["LoadedMesh", "inspect_mesh", "load_mesh", "repair"]


def load_mesh(
    path: str | PathLike[str], *, remesh: int | None = None, fields: Container[str] = ()
) -> LoadedMesh:
    """Read a mesh file and repair it.

    Args:
        path: The mesh file.
        remesh: Resample it to about this many evenly spaced vertices.
        fields: The names of those of the file's fields that are to be kept.

    Returns:
        A `LoadedMesh`.
    """
    if remesh is None:
        return make_manifold(_read_and_clean(Path(path), fields))
    remeshing.check_count(remesh)
    loaded = load_mesh(path, fields=fields)
    mesh = remeshing.remesh(loaded.mesh, remesh)
    repairs = loaded.repairs | {"remeshed_vertices": mesh.vertex_count}
    return replace(loaded, mesh=mesh, file_vertex=None, repairs=repairs)


def inspect_mesh(path: str | PathLike[str]) -> dict[str, Any]:
    """Describe a mesh file in its own units, after welding and cleaning but before any cut.

    Args:
        path: The mesh file.

    Returns:
        A dictionary of its size, topology, boundary loops, quality and repairs. For the keys, see
        docs/meshes.md.
    """
    with collected_warnings() as remarks:
        cleaned = _read_and_clean(Path(path))
    loaded = make_manifold(cleaned)
    mesh, edges = cleaned.mesh, Edges(cleaned.mesh.faces)
    return {
        "vertices": mesh.vertex_count,
        "faces": len(mesh.faces),
        "area": mesh.area,
        "components": edges.component_count,
        "boundary_loops": edges.boundary_loop_count,
        "rims": Rims(loaded.mesh).listed(),
        "euler_characteristic": mesh.vertex_count - len(edges.keys) + len(mesh.faces),
        "orientable": loaded.mesh.is_oriented,
        "bounds": [mesh.vertices.min(axis=0).tolist(), mesh.vertices.max(axis=0).tolist()],
        "quality": quality(mesh),
        "repairs": loaded.repairs,
        "warnings": remarks + complaints(mesh),
    }


def _read_and_clean(path: Path, fields: Container[str] = ()) -> LoadedMesh:
    try:
        polygons = read_polygons(path)
        return replace(
            clean(*triangles_of(polygons)), in_file=Original.in_file(path, polygons, fields)
        )
    except CurvbenchError as error:
        raise CurvbenchError(f"Cannot use {str(path)!r} as a mesh. {error}") from None
