"""The files that a user's code opens, as Python's audit hook reports them."""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from curvbench.core.cache import writable_cache
from curvbench.models.provenance.sources import is_library
from curvbench.models.provenance.values import MOST_CONSTANTS

NATIVE = (".h5", ".hdf5", ".nc", ".onnx", ".safetensors")  # Their readers bypass Python's `open`.
OF_THE_MACHINE = ("/dev", "/etc", "/proc", "/sys", "/usr/share", "~/.cache", "~/.config")
# Pretrained models, which count although they lie in a cache, and the model itself put them there.
OF_A_HUB = re.compile(r"/hub/(checkpoints|models--[^/]+/(blobs|snapshots))/")
# These open files for themselves, even when the user's code has called them.
BYSTANDERS = {"curvbench", "importlib", "_frozen_importlib_external", "linecache", "numba"}
WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


@dataclass(eq=False)
class Watch:
    package: str  # the model's, which counts even if it is installed
    on_read: Callable[[dict[Path, str]], object]
    read: dict[Path, str] = field(default_factory=dict)  # with the digest at its first opening
    written: set[Path] = field(default_factory=set)

    def note(self, path: Path, is_written: bool) -> None:
        if is_written:
            self.written.add(path)
            self.read.pop(path, None)
        elif path not in self.read and (digest := self._digest_of_input(path)):
            self.read[path] = digest
            self.on_read(self.read)

    def _digest_of_input(self, path: Path) -> str | None:
        if OF_A_HUB.search(path.as_posix()):
            return digest_of(path)
        if path in self.written or _is_the_machines(path) or not (digest := digest_of(path)):
            return None
        return None if _mark_of(digest).exists() else digest

    def is_caller(self, frame: FrameType | None) -> bool:
        while frame:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if package in BYSTANDERS:
                return False
            file = frame.f_code.co_filename
            if package == self.package or not (file.startswith("<") or is_library(Path(file))):
                return True
            frame = frame.f_back
        return False


_watches: list[Watch] = []


@contextmanager
def watching(
    module: str, on_read: Callable[[dict[Path, str]], object] = len
) -> Iterator[dict[Path, str]]:
    """The digest of each file that the model reads. One that a model made is no input."""
    _install()
    _watches.append(watch := Watch(module.partition(".")[0], on_read))
    try:
        yield watch.read
    finally:
        _watches.remove(watch)
        for digest in filter(None, map(digest_of, watch.written)):
            with suppress(OSError):  # so that a later seed, which finds a cache, is the same model
                _mark_of(digest).mkdir(parents=True)


@contextmanager
def unwatched() -> Iterator[None]:
    """For code of the user's that is no part of the model."""
    paused, _watches[:] = _watches[:], []
    try:
        yield
    finally:
        _watches[:] = paused


def take_written_for_weights() -> None:
    """What a model writes after it has learnt is no mere cache: it counts for whoever reads it."""
    for watch in _watches:
        watch.written.clear()


@cache
def _install() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _watches and event in ("open", "os.rename"):
        path = arguments[event != "open"]
        if not isinstance(path, int) and (watch := _watches[-1]).is_caller(sys._getframe().f_back):
            is_written = event != "open" or bool(arguments[2] & WRITING)
            watch.note(Path(os.path.realpath(os.fsdecode(path))), is_written)


def _is_the_machines(path: Path) -> bool:
    folders = (os.path.expanduser(folder) for folder in OF_THE_MACHINE)  # noqa: PTH111
    is_shared_memory = path.is_relative_to("/dev/shm")
    return is_library(path) or (any(map(path.is_relative_to, folders)) and not is_shared_memory)


def _mark_of(digest: str) -> Path:
    return writable_cache() / "made-by-models" / digest


def digest_of(path: Path) -> str | None:
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return None


def holds_data(path: Path) -> bool:
    """Unlike a file of settings, it is binary, or is text with many decimal numbers."""
    if OF_A_HUB.search(path.as_posix()):  # Of such a model, the hook may see only the settings.
        return True
    with suppress(OSError), path.open("rb") as file:
        start = file.read(2**16)
        return b"\0" in start or len(re.findall(rb"\d\.\d{4}", start)) > MOST_CONSTANTS
    return False


def named_files(texts: Iterable[Any], folders: Iterable[Path] = ()) -> set[Path]:
    """Those among `texts` that the hook would miss."""
    names = [str(x) for x in texts if isinstance(x, str | Path) and str(x).endswith(NATIVE)]
    paths = (folder / name for folder in (Path(), *folders) for name in names)
    return {x.resolve() for x in paths if (d := digest_of(x)) and not _mark_of(d).exists()}
