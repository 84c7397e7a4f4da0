"""A picture may replace one that curvbench drew, if that is unchanged. Any other is the user's."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

from matplotlib.figure import Figure

from curvbench.core.atomic import output_files
from curvbench.core.cache import cache_folder


@contextmanager
def picture_file(out: Path, overwrite: bool) -> Iterator[Path]:
    with output_files([out], overwrite or is_own_picture(out)) as (path,):
        yield path
    with suppress(OSError):  # The next picture then needs --overwrite.
        (receipt := _receipt(out)).parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def save_figure(figure: Figure, path: Path, dpi: int) -> None:
    """Through memory, because Pillow cuts a JPEG short in silence when the disk is full."""
    figure.savefig(picture := BytesIO(), format=path.suffix[1:].lower(), dpi=dpi)
    path.write_bytes(picture.getbuffer())


def is_own_picture(path: Path) -> bool:
    return path.is_file() and _receipt(path).exists()


def _receipt(picture: Path) -> Path:
    """A mark within the picture would outlive the user's edits."""
    with picture.open("rb") as file:
        return cache_folder() / "pictures" / hashlib.file_digest(file, "sha256").hexdigest()
