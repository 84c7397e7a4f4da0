"""Which files of a folder of results are samples, and in which split."""

import os
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from curvbench.core.errors import CurvbenchError
from curvbench.datasets.schema import SPLIT_NAMES, Split
from curvbench.manifolds.files import READERS, WITH_FIELDS
from curvbench.manifolds.files.series import members


def find_samples(folder: Path) -> dict[str, Path]:
    """By their names within the folder, in natural order. A listed file is part of its list."""
    if not folder.exists():
        raise CurvbenchError(f"{folder} does not exist. Check the path.")
    if not folder.is_dir():
        return {folder.name: folder}
    found = {path.relative_to(folder).as_posix(): path for path in _files(folder, WITH_FIELDS)}
    samples: dict[tuple[Path, ...], str] = {}
    parts: set[Path] = set()
    for name in sorted(found, key=_natural):
        with importing(name):
            listed = tuple(member.resolve() for member in members(found[name]))
        parts.update(listed)
        samples.setdefault(listed or (found[name],), name)  # Two lists may describe one run.
    names = [name for name in samples.values() if found[name].resolve() not in parts]
    if not names:
        raise CurvbenchError(
            f"{folder} has no file in a format whose fields can be read: {', '.join(WITH_FIELDS)}. "
            "Export the results in one of these."
        )
    return {name: found[name] for name in names}


def find_meshes(folder: Path) -> dict[str, Path]:
    """Likewise, in any format. A file stands for itself."""
    if not folder.is_dir():
        return {folder.name: folder}
    found = {path.relative_to(folder).as_posix(): path for path in _files(folder, READERS)}
    if not found:
        raise CurvbenchError(f"{folder} has no mesh: no name ends in any of {', '.join(READERS)}.")
    return {name: found[name] for name in sorted(found, key=_natural)}


def split_by_folders(names: Sequence[str]) -> dict[str, Split]:
    """Empty if no folder is named after a split."""
    splits = {
        name: SPLIT_NAMES[folder]
        for name in names
        for folder in reversed(name.lower().split("/")[:-1])  # So the outermost decides.
        if folder in SPLIT_NAMES
    }
    if not splits:
        return {}
    if strays := [name for name in names if name not in splits]:
        raise CurvbenchError(
            f"{strays[0]} is in none of train/, validation/ and test/, though {next(iter(splits))} "
            "is. Move it into one, or rename those folders to have the samples split by seed."
        )
    for split in Split.TRAIN, Split.TEST:
        if split not in splits.values():
            raise CurvbenchError(
                f"The folders leave no sample for {split.name.lower()}/. Add some, or rename the "
                "folders to have the samples split by seed."
            )
    return splits


@contextmanager
def importing(name: str) -> Iterator[None]:
    try:
        yield
    except CurvbenchError as error:
        raise CurvbenchError(f"Cannot import {name}. {error}") from None


def _files(folder: Path, suffixes: Container[str]) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise CurvbenchError(f"Cannot read {error.filename}: {error.strerror}.")

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in seen:  # A link may lead back.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in files if not name.startswith(".")):
            if path.suffix.lower() in suffixes:
                yield path


def _natural(name: str) -> tuple[list[str | int], str]:
    """run2 before run10."""
    pieces = re.split(r"(\d+)", name.lower())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name
