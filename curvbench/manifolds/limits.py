"""How large a mesh may be, and the checks that every mesh passes before it is worked on."""

import numpy as np

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError

MAX_FILE_BYTES = 2**30
MAX_FACES = 25_000_000
MAX_VERTICES = 3 * MAX_FACES  # STL repeats each vertex for each of its faces.
MAX_CONCAVE_CORNERS = 10_000
MAX_COORDINATE = 1e60  # Squared areas must neither overflow nor, at the reciprocal, underflow.
REMESH_VERTICES = range(12, 200_001)


def check_size(*, vertices: int = 0, faces: int = 0) -> None:
    for count, limit, name in (vertices, MAX_VERTICES, "vertices"), (faces, MAX_FACES, "faces"):
        if count > limit:
            raise CurvbenchError(
                f"It has or claims {count:,} {name}, and the limit is {limit:,}. "
                "Export a coarser mesh."
            )


def check_arrays(vertices: Floats, corners: Indices, first_number: int = 0) -> None:
    """Messages count vertices from `first_number`, as the file does."""
    check_size(vertices=len(vertices))
    if corners.size == 0:
        raise CurvbenchError("It has no faces. Export a surface mesh, not points or curves.")
    for is_good, fault in [
        (np.isfinite(vertices), "is not finite"),
        (np.abs(vertices) <= MAX_COORDINATE, f"lies beyond {MAX_COORDINATE:g}"),
    ]:
        if not is_good.all():
            bad = int(is_good.all(axis=1).argmin())
            raise CurvbenchError(
                f"Its vertex {bad + first_number} {fault}: {vertices[bad].tolist()}, counting "
                f"vertices from {first_number}. Mend or delete that vertex."
            )
    for index in int(corners.min()), int(corners.max()):
        if not 0 <= index < len(vertices):
            raise CurvbenchError(
                f"A face refers to vertex {index + first_number}, but there are "
                f"{len(vertices):,} vertices, counted from {first_number}. Export it again."
            )
