"""What a report needs to draw one test sample with no dataset or weights at hand.

The sample is the last one of the first test trajectory, and the field is the last target that is
no number. Of a vector, the length is drawn, and the error in that length.
"""

import base64
import zipfile
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from curvbench.core.arrays import Floats, Indices
from curvbench.core.atomic import as_input, atomic_file
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.carrying import mean_of
from curvbench.datasets.inputs import Batch, Placed
from curvbench.datasets.samples import Samples
from curvbench.scoring.scores import truth_of
from curvbench.scoring.stepping import Forecast

MAX_VERTICES = 20_000  # Larger meshes get no picture.
MAX_FILE_BYTES = 2**23  # unpacked
LEVELS = 127  # on each side of zero


def error_picture(forecast: Forecast, test: Samples) -> dict[str, Any] | None:
    """The error's greatest size, and each vertex's error as one byte."""
    if test.vertex_counts[0] > MAX_VERTICES or len(test.numbers) == len(test.header.targets):
        return None
    steps = test.sequence(np.array([0])) if test.header.rollout else [test.batch(test.windows - 1)]
    ((batch, prediction),) = deque(forecast(steps), maxlen=1)
    error = drawn_field(batch, prediction) - drawn_field(batch, truth_of(batch))
    if not np.isfinite(peak := float(np.abs(error).max())):
        return None
    levels = np.rint(LEVELS * error / (peak or 1)).astype(np.int8)
    return {
        "peak": peak,
        "levels": base64.b64encode(levels.tobytes()).decode(),
        "field": field_name(test),
    }


def field_name(test: Samples, target: int = -1) -> str:
    name = [name for name in test.header.targets if name not in test.numbers][target]
    return f"|{name}|" if name in test.vectors else name


def drawn_field(batch: Batch, values: Floats | Placed, target: int = -1) -> Floats:
    """(vertex,). Where the truth is masked, it shows the mean of the rest, with no error."""
    inputs = batch.inputs
    name = [name for name in inputs.targets if name not in inputs.numbers][target]
    field, truth = batch.placed(values)[name], batch.targets[name]
    if not truth.known.all():
        field = np.where(
            truth.known[..., None], field, mean_of(truth.values, truth.weights[..., None])
        )
    field = (inputs.domain.tiling.at_vertices(field) if name in inputs.on_cells else field)[0]
    return field[:, 0] if field.shape[1] == 1 else np.linalg.norm(field, axis=1)


def unpack(picture: dict[str, Any]) -> Floats:
    """The error (vertex,), in physical units."""
    levels = np.frombuffer(base64.b64decode(picture["levels"], validate=True), np.int8)
    return levels * (float(picture["peak"]) / LEVELS)


@dataclass(frozen=True, eq=False)
class Scene:
    """The sample's surface and truth, which all the results on one dataset share."""

    vertices: Floats
    faces: Indices
    truth: Floats

    @staticmethod
    def path(folder: Path, fingerprint: str) -> Path:
        return folder / "scenes" / Path(f"{fingerprint}.npz").name

    @classmethod
    def keep(cls, folder: Path, test: Samples) -> None:
        path = cls.path(folder, test.header.fingerprint)
        if path.exists():
            return
        batch = test.batch(test.windows - 1)
        mesh = batch.inputs.domain.mesh
        with atomic_file(path) as partial:
            np.savez_compressed(
                partial,
                vertices=mesh.vertices.astype(np.float32),
                faces=mesh.faces.astype(np.int32),
                truth=drawn_field(batch, truth_of(batch)),
            )

    @classmethod
    def load(cls, folder: Path, fingerprint: str) -> Self | None:
        """None if the folder has none for this dataset."""
        if not (path := cls.path(folder, fingerprint)).is_file():
            return None
        with small_arrays(path, "scene") as arrays:
            scene = cls(arrays["vertices"], arrays["faces"], arrays["truth"])
            scene._check()
        return scene

    def _check(self) -> None:
        count = self.truth.size
        shapes = self.vertices.shape, self.faces.shape[1:], self.truth.shape
        if not count or shapes != ((count, 3), (3,), (count,)) or self.faces.dtype.kind != "i":
            raise ValueError("its arrays do not fit each other")
        if not (np.isfinite(self.vertices).all() and np.isfinite(self.truth).all()):
            raise ValueError("it holds values that are not finite")
        if not np.all((self.faces >= 0) & (self.faces < count)):
            raise ValueError("its faces name vertices that it lacks")


@contextmanager
def small_arrays(path: Path, kind: str) -> Iterator[Mapping[str, np.ndarray]]:
    """Opens an .npz file. Any fault in it, or in the block that reads it, is reported as damage."""
    try:
        with zipfile.ZipFile(as_input(path)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_FILE_BYTES:
                raise ValueError("it is too large")
        with np.load(path, allow_pickle=False) as arrays:
            yield arrays
    except Exception as error:  # Zip files, zlib and numpy each raise several kinds.
        raise CurvbenchError(f"{path} is damaged, or is not a {kind}: {error!r}.") from error
