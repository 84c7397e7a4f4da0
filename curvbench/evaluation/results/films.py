"""One test trajectory's rollout, frame by frame, for the page to play without any weights.

Beside the results, `films/FINGERPRINT.npz` has the truth and `films/STEM.npz` a run's error. They
show the first target field, on the surface of the dataset's scene.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.atomic import atomic_file
from curvbench.evaluation.results.pictures import small_arrays
from curvbench.evaluation.results.record import Result

LEVELS = 127  # on each side of the middle


@dataclass(frozen=True, eq=False)
class Film:
    """A field in each frame, from the first that is given. It is stored as a byte a value."""

    frames: Floats  # (frame, vertex)
    field: str = ""
    score: float = 0.0  # of the run that it shows, so that a rerun's is not taken for it

    @staticmethod
    def paths(run: Result) -> tuple[Path, Path]:
        """Of the truth, and of the run's error."""
        folder = (run.file or Path()).parent / "films"
        return folder / Path(f"{run.fingerprint}.npz").name, folder / f"{run.stem}.npz"

    def save(self, path: Path) -> None:
        low, high = self.frames.min(), self.frames.max()
        levels = np.rint(2 * LEVELS * (self.frames - low) / (high - low or 1)).astype(np.uint8)
        with atomic_file(path) as partial:
            np.savez_compressed(
                partial, levels=levels, ends=[low, high], field=self.field, score=self.score
            )

    @classmethod
    def load(cls, path: Path) -> Self | None:
        if not path.is_file():
            return None
        with small_arrays(path, "film") as arrays, np.errstate(all="ignore"):
            (low, high), levels = arrays["ends"].astype(float), arrays["levels"]
            frames = low + levels.astype(float) * ((high - low) / (2 * LEVELS))
            if frames.ndim != 2 or not frames.size or not (np.abs(frames) < 1e300).all():
                raise ValueError("it holds no finite frames")
            return cls(frames, str(arrays["field"]), float(arrays["score"]))

    def shows(self, run: Result) -> bool:
        return self.score == run.metrics.get(run.ranked_by)
