"""The one way to write: whole or not at all, never over an input, and not over a file unasked."""

import ctypes
import errno
import os
import re
import shutil
import socket
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import islice
from pathlib import Path

import psutil

from curvbench.core.errors import CurvbenchError

SWEPT_ENTRIES = 2000  # of a folder at each write, or filling one would take quadratic time
NO_ROOM = errno.ENOSPC, errno.EFBIG, errno.EDQUOT
BAD_PATH = errno.EACCES, errno.ENAMETOOLONG
NO_SCRATCH = "No usable temporary directory"  # as tempfile says, once it has tried them all
_inputs: ContextVar[set[str]] = ContextVar("inputs")


@contextmanager
def guarding_files() -> Iterator[None]:
    """Round one command. It remembers what the command reads, and explains a disk's refusal."""
    token = _inputs.set(set(_inputs.get(())))  # A callback may run one command within another.
    try:
        yield
    except CurvbenchError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in BAD_PATH and error.filename:
            raise CurvbenchError(f"Cannot use {error.filename}: {error.strerror}.") from error
        if not (cause := lack_of_room(error)):
            raise
        file = cause.filename or "a file"
        raise CurvbenchError(f"Cannot write {file}: {cause.strerror}.") from error
    finally:
        _inputs.reset(token)


def lack_of_room(error: BaseException | None) -> OSError | None:
    """A library that meets a full disk may fail in another way as it cleans up."""
    while error:
        if isinstance(error, OSError) and (error.errno in NO_ROOM or NO_SCRATCH in str(error)):
            return error
        error = error.__context__
    return None


def as_input(path: Path) -> Path:
    """Every reader passes its path through here, so that no output takes its place."""
    _inputs.get(set()).add(str(path.absolute()))
    return path


def _is_input(path: Path) -> bool:
    return any(Path(read).exists() and path.samefile(read) for read in _inputs.get(()))


def require_free(path: Path, overwrite: bool) -> None:
    """For a path that the user chose."""
    if not os.path.lexists(path):  # A link is the user's too, even if it leads nowhere.
        return
    if path.exists() and _is_input(path):
        raise CurvbenchError(
            f"{path} is an input, which even --overwrite will not replace. Choose another --out."
        )
    if not overwrite:
        raise CurvbenchError(
            f"{path} exists. Add --overwrite to replace it, or choose another --out."
        )


def _require_outside_inputs(folder: Path) -> None:
    """A dataset is a folder, which anything else within it would spoil."""
    for above in (folder := folder.resolve(), *folder.parents):
        if (above / "zarr.json").exists() and _is_input(above):
            raise CurvbenchError(f"{above} is an input, so nothing is written in it.")


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """A scratch folder on the disk of `target`, removed afterwards, as are killed processes'."""
    prefix = f".{target.name[:32]}.partial-{socket.gethostname()}-"
    folder = target.parent / f"{prefix}{os.getpid()}-{uuid.uuid4().hex[:8]}"
    new_parents = [parent for parent in target.absolute().parents if not os.path.lexists(parent)]
    try:
        _require_outside_inputs(target.parent)
        folder.mkdir(parents=True)
        yield folder
        with os.scandir(target.parent) as entries:
            others = list(islice(entries, SWEPT_ENTRIES))
        for other in others:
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
def atomic_files(targets: Sequence[Path]) -> Iterator[list[Path]]:
    """Paths to write to. Once all are whole they replace `targets`, which share a folder."""
    with staging(targets[0]) as folder:
        yield (paths := [folder / target.name for target in targets])
        for path, target in zip(paths, targets, strict=True):
            with suppress(OSError):  # Some libraries ignore the umask, which the folder has had.
                path.chmod(folder.stat().st_mode & 0o666)
            with path.open("r+b") as file:
                os.fsync(file)  # A network's disk may say only now that it is full.
            if target.is_dir():
                raise CurvbenchError(f"Cannot write {target}: it is a folder.")
        for path, target in zip(paths, targets, strict=True):
            path.replace(target)


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """A path to write to, which replaces `target` if all goes well."""
    with atomic_files([target]) as (path,):
        yield path


@contextmanager
def output_files(targets: Sequence[Path], overwrite: bool) -> Iterator[list[Path]]:
    """As `atomic_files`, at paths that the user chose. They may be taken while the work goes on."""
    for target in targets:
        require_free(target, overwrite)
    with atomic_files(targets) as paths:
        yield paths
        for target in targets:
            require_free(target, overwrite)


def replace_folder(new: Path, target: Path) -> None:
    """Any earlier folder is left in `new`'s parent, which is a folder of `staging`."""
    if not target.exists():
        new.rename(target)
    elif not _exchange(new, target):
        # Not in the scratch folder, which a later run would remove if this one is killed now.
        old = target.rename(target.with_name(f"{target.name}.replaced-{uuid.uuid4().hex[:8]}"))
        try:
            new.rename(target)
        finally:
            old.rename(new if target.exists() else target)


def _exchange(one: Path, other: Path) -> bool:
    """Linux swaps two names in one step, on most disks."""
    here, exchange = -100, 2  # AT_FDCWD and RENAME_EXCHANGE
    rename = sys.platform == "linux" and getattr(ctypes.CDLL(None), "renameat2", None)
    return bool(rename and rename(here, bytes(one), here, bytes(other), exchange) == 0)


def write_text(target: Path, text: str) -> None:
    with atomic_file(target) as path:
        path.write_text(text, encoding="utf-8")


def require_writable(folder: Path) -> None:
    """Fail now, rather than after long work, if nothing can be written in `folder`."""
    with staging(folder / "curvbench"):
        pass
