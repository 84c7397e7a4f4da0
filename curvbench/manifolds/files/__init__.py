"""Mesh files: one module a format, each turning a file's bytes into `Polygons`.

The parsers are our own because the libraries' return part of a truncated file, lose vertices or
pieces without a word, or end the interpreter. The tests compare them on sound files.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.files import gltf, gmsh, obj, off, ply, stl, vtk, vtu
from curvbench.manifolds.files.polygons import Polygons, triangulate
from curvbench.manifolds.files.scanning import read_bytes
from curvbench.manifolds.files.vtu import write_vtu

__all__ = ["read_triangles", "write_vtu"]


def read_triangles(path: Path) -> tuple[Floats, Indices]:
    """The file's vertices, all of them and in order, and its surface as triangles."""
    parsers: dict[str, Callable[[bytes], Polygons]] = {
        ".obj": obj.parse,
        ".stl": stl.parse,
        ".ply": ply.parse,
        ".off": off.parse,
        ".gltf": partial(gltf.parse, folder=path.parent),
        ".glb": partial(gltf.parse, folder=path.parent),
        ".msh": gmsh.parse,
        ".vtk": vtk.parse,
        ".vtu": vtu.parse,
        ".vtp": vtu.parse,
    }
    parse = parsers.get(path.suffix.lower())
    if parse is None:
        raise CurvbenchError(
            f"Its name ends in none of {', '.join(parsers)}. Export it in one of these formats."
        )
    polygons = parse(read_bytes(path))
    return polygons.vertices, triangulate(polygons)
