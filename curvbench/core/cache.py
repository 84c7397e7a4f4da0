"""Where the tasks' datasets and the compiled loops are kept."""

import getpass
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from curvbench.core.errors import CurvbenchError


def cache_folder() -> Path:
    """It may be read-only, as a home often is on a cluster's nodes, and still hold tasks."""
    if folder := os.environ.get("CURVBENCH_CACHE"):
        return Path(folder).expanduser()
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "curvbench"
    except RuntimeError:  # A container's user may have no home.
        return _temporary_cache()


def writable_cache() -> Path:
    return folder if is_writable(folder := cache_folder()) else _temporary_cache()


def is_writable(folder: Path) -> bool:
    """It is made if need be. Only trying tells, since a mount or a server may refuse."""
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return True
    return False


def _temporary_cache() -> Path:
    """The cache holds code, so nobody else may be able to write in it."""
    has_ids = hasattr(os, "getuid")  # On Windows each user has a temporary folder.
    user = os.getuid() if has_ids else getpass.getuser()
    with suppress(OSError):
        (folder := Path(tempfile.gettempdir(), f"curvbench-{user}")).mkdir(0o700, exist_ok=True)
        found = folder.lstat()
        if is_writable(folder) and not (has_ids and (found.st_uid != user or found.st_mode & 0o22)):
            return folder
    raise CurvbenchError(
        "Neither curvbench's cache folder nor a private temporary one can be written. Set "
        "CURVBENCH_CACHE to a folder that can."
    )
