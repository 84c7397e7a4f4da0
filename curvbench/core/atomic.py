"""Files and folders that take their names only once they are whole."""

import os
import re
import shutil
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from curvbench.core.errors import CurvbenchError


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """A scratch folder on the disk of `target`, removed afterwards, as are killed processes'."""
    prefix = f".{target.name[:100]}.partial-{socket.gethostname()}-"
    folder = target.parent / f"{prefix}{os.getpid()}-{uuid.uuid4().hex[:8]}"
    new_parents = [parent for parent in target.absolute().parents if not parent.exists()]
    try:
        folder.mkdir(parents=True)
        yield folder
        for other in target.parent.iterdir():
            owner = re.fullmatch(re.escape(prefix) + r"(\d+)-\w{8}", other.name)
            if owner and not psutil.pid_exists(int(owner[1])):
                shutil.rmtree(other, ignore_errors=True)
    except OSError as error:
        raise CurvbenchError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):  # Only a failure leaves them empty.
            for parent in new_parents:
                parent.rmdir()


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """A path to write to, which replaces `target` if all goes well."""
    with staging(target) as folder:
        yield folder / target.name
        (folder / target.name).replace(target)


def write_text(target: Path, text: str) -> None:
    with atomic_file(target) as path:
        path.write_text(text, encoding="utf-8")


def require_writable(folder: Path) -> None:
    """Fail now, rather than after long work, if nothing can be written in `folder`."""
    with staging(folder / "curvbench"):
        pass
