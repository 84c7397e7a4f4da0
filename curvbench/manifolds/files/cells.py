"""Finite-element cells, as Gmsh and VTK list them, and the surface that they make."""

from enum import Enum

import numpy as np

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError, warn
from curvbench.manifolds.files.polygons import Polygons, runs, strip_triangles
from curvbench.manifolds.files.scanning import damaged
from curvbench.manifolds.limits import check_arrays
from curvbench.manifolds.topology import first_equal_row
from curvbench.manifolds.welding import weld


class Shape(Enum):
    """Each shape's faces, by the digits of their corners. Nodes of higher order come after."""

    TRIANGLE = "012"
    QUAD = "0123"
    PIXEL = "0132"
    TETRAHEDRON = "021 013 123 032"
    PYRAMID = "0321 014 124 234 304"
    WEDGE = "021 345 0143 1254 0352"
    HEXAHEDRON = "0321 4567 0154 1265 2376 0473"
    VOXEL = "0231 4576 0154 1375 3267 0462"
    POLYGON = "any number of corners"
    STRIP = "any number of triangles"
    CURVE = "a line or a point"

    @property
    def faces(self) -> list[list[int]]:
        return [list(map(int, face)) for face in self.value.split() if face.isdigit()]


def surface_of(
    vertices: Floats, nodes: Indices, sizes: Indices, types: Indices, shapes: dict[int, Shape]
) -> Polygons:
    """The boundary of the volume cells, and the surface cells that are no part of a volume.

    `nodes` lists each cell's vertices in turn; `shapes` explains the format's `types`.
    """
    if len(types) != len(sizes) or np.any(sizes < 0) or sizes.sum() != len(nodes):
        raise damaged("Its lists of cells do not fit together")
    check_arrays(vertices, nodes)
    starts = sizes.cumsum() - sizes
    sheets: list[tuple[Indices, Indices, Indices]] = []
    solids: list[tuple[Shape, Indices]] = []
    is_curved = False
    for number in np.unique(types).tolist():
        if number not in shapes:
            raise CurvbenchError(
                f"It has cells of type {number}, which are not supported. "
                "Export its surface, as triangles or quads."
            )
        shape, cells = shapes[number], np.flatnonzero(types == number)
        if shape is Shape.POLYGON:
            sheets.append((cells, runs(nodes, starts[cells], sizes[cells]), sizes[cells]))
        elif shape is Shape.STRIP:
            faces = strip_triangles(runs(nodes, starts[cells], sizes[cells]), sizes[cells])
            sheets.append((np.full(len(faces), len(types)), faces.ravel(), np.full(len(faces), 3)))
        elif shape is not Shape.CURVE:
            corner_count = np.concatenate(shape.faces).max() + 1
            if sizes[cells].min() < corner_count:
                raise damaged(f"A cell of type {number} has too few nodes")
            is_curved |= sizes[cells].max() > corner_count
            corners = nodes[starts[cells, None] + np.arange(corner_count)]
            if len(shape.faces) > 1:
                solids.append((shape, corners))
            else:
                ring = corners[:, shape.faces[0]]
                sheets.append((cells, ring.ravel(), np.full(len(cells), corner_count)))
    if is_curved:
        warn("The mesh has cells of higher order. Only their corners are used, so they are flat.")

    corners, sizes = _in_file_order(sheets)
    if solids:
        in_volume = np.zeros(len(vertices), bool)
        for _, solid in solids:
            in_volume[solid] = True
        owner = np.arange(len(sizes)).repeat(sizes)
        is_free = np.bincount(owner, ~in_volume[corners], len(sizes)) > 0
        skin = _boundary(vertices, solids)
        corners = np.r_[skin[skin >= 0], corners[is_free[owner]]]
        sizes = np.r_[(skin >= 0).sum(axis=1), sizes[is_free]]
    return Polygons(vertices, corners, sizes)


def _in_file_order(sheets: list[tuple[Indices, Indices, Indices]]) -> tuple[Indices, Indices]:
    if not sheets:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    cells, corners, sizes = (np.concatenate(column) for column in zip(*sheets, strict=True))
    order = np.argsort(cells, kind="stable")
    return runs(corners, (sizes.cumsum() - sizes)[order], sizes[order]), sizes[order]


def _boundary(vertices: Floats, solids: list[tuple[Shape, Indices]]) -> Indices:
    """(face, 4): the faces that belong to one cell only. Triangles are padded with −1."""
    # Partitioned and discontinuous meshes repeat their nodes, which would leave inner walls.
    nodes = np.concatenate([corners.ravel() for _, corners in solids])
    welded = np.arange(len(vertices), dtype=np.int32)
    welded[nodes] = weld(vertices, nodes)[0]
    blocks = []
    for shape, corners in solids:
        cells = welded[corners]
        # Gmsh 2 repeats a cell for each physical group that holds it.
        cells = cells[first_equal_row(np.sort(cells, axis=1)) == np.arange(len(cells))]
        for face in shape.faces:
            blocks.append(np.pad(cells[:, face], [(0, 0), (0, 4 - len(face))], constant_values=-1))
    faces = np.concatenate(blocks)
    # Some solvers write wedges and tetrahedra as hexahedra with repeated nodes.
    faces[faces == np.roll(faces, 1, axis=1)] = -1
    faces = faces[(faces >= 0).sum(axis=1) >= 3]
    twin = first_equal_row(np.sort(faces, axis=1))
    return faces[np.bincount(twin)[twin] == 1].astype(np.int64)
