"""A run's files in the folder `--out`. Nothing that is there is lost to it.

A result's own file is written last, so a result never names a file that is missing or another's.
"""

import math
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from curvbench.core.atomic import atomic_files, require_writable
from curvbench.core.errors import CurvbenchError
from curvbench.evaluation.results.inputs import is_current
from curvbench.evaluation.results.record import STORED_PRECISION, Result

WEIGHTS, EXCERPT, PREDICTIONS = ".safetensors", ".zip", ".npz"
Parts = Mapping[str, Callable[[Path], object]]  # by suffix, what writes each file beside a result
START = b'{\n "format_version"'


def checkpoints_of(run: Result, out: Path) -> Path:
    return out / ".checkpoints" / run.run_name


def _lock_of(run: Result, out: Path) -> Path:
    return checkpoints_of(run, out).with_name(f"{run.run_name}.lock")


def is_claimed(run: Result, out: Path) -> bool:
    """By a process that is alive. One that was killed leaves the file, but not its lock."""
    try:
        with FileLock(path, timeout=0) if (path := _lock_of(run, out)).exists() else nullcontext():
            return False
    except (OSError, NotImplementedError) as error:
        return isinstance(error, Timeout)


@contextmanager
def claimed(run: Result, out: Path | None) -> Iterator[Path | None]:
    """The folder for its checkpoints, which outlast an error. Anyone else on this run waits."""
    if out is None:
        yield None
        return
    require_writable(out)
    folder = checkpoints_of(run, out)
    made = [folder, folder.parent, *(x for x in (out, *out.parents) if not x.exists())]
    try:
        with _locked(_lock_of(run, out)):
            yield folder
            shutil.rmtree(folder, ignore_errors=True)
    finally:
        for empty in made:
            with suppress(OSError):
                empty.rmdir()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(3):  # A run that ends may remove the folder. Some disks have no locks.
            with suppress(OSError, NotImplementedError):
                path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(path))
                break
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()


def earlier(run: Result, out: Path) -> Result | None:
    """The latest result of this same run in the folder, with the files as they are now."""
    latest = None
    for attempt in count(1):
        path = out / f"{replace(run, attempt=attempt).stem}.json"
        if attempt > 1 and not path.exists():
            break
        if (found := _read(path)) and found.run_name == run.run_name and is_current(found, out):
            latest = found
    return latest


def save(result: Result, out: Path, parts: Parts) -> Result:
    """With all of its `parts`. If those cannot be written, its scores are still saved and shown."""
    result, twin = _placed(result, out)
    files = {suffix: result.stem + suffix for suffix in parts}
    whole = replace(
        result,
        weights=files.get(WEIGHTS, twin.weights if twin else None),
        predictions=files.get(PREDICTIONS, twin.predictions if twin else None),
        probes=(twin.probes if twin else {}) | result.probes,  # They are of the same model.
    )
    try:
        return _write(whole, out / f"{result.stem}.json", parts)
    except CurvbenchError as error:
        with suppress(CurvbenchError):
            if parts and not twin:
                replace(result, weights=None, predictions=None).save(out)
        raise CurvbenchError(f"{str(error).rstrip('.')}. {result.summary}.") from error


def update(result: Result, parts: Parts) -> Result:
    """In its own file, which gains these `parts`."""
    if PREDICTIONS in parts:
        result = replace(result, predictions=result.stem + PREDICTIONS)
    return _write(result, Path(str(result.file)), parts)


def _write(result: Result, path: Path, parts: Parts) -> Result:
    beside = [path.with_name(result.stem + suffix) for suffix in parts]
    with atomic_files([*beside, path]) as (*files, own):
        try:
            for file, write_part in zip(files, parts.values(), strict=True):
                write_part(file)
        except SafetensorError as error:
            raise CurvbenchError(
                f"Cannot write beside {path}. Is the disk full? {error}"
            ) from error
        own.write_text(result.to_json(), encoding="utf-8")
    return replace(result, file=path.absolute())


def _placed(result: Result, out: Path) -> tuple[Result, Result | None]:
    """Under the first name that is free, or that holds its twin: this run with this outcome."""
    for attempt in count(1):
        result = replace(result, attempt=attempt)
        path = out / f"{result.stem}.json"
        if (found := _read(path)) is None:
            files = (path.with_suffix(x) for x in (".json", WEIGHTS, EXCERPT, PREDICTIONS))
            if all(map(_is_free, files)):
                break
        elif found.run_name == result.run_name and found.status in ("failed", "not-applicable"):
            break
        elif found.run_name == result.run_name and _agree(found, result):
            return result, found
    return result, None


def _read(path: Path) -> Result | None:
    try:
        return Result.load(path)
    except CurvbenchError:
        return None


def _is_free(path: Path) -> bool:
    """Or holds only a scrap of this run: a result that was cut short, or a part without one."""
    try:
        with path.open("rb") as file:
            start = file.read(len(START))
    except FileNotFoundError:
        return True
    except OSError:
        return False
    if path.suffix == ".json":
        return START.startswith(start) and not path.read_bytes().rstrip().endswith(b"\n}")
    return not start or (start[8:9] == b"{" if path.suffix == WEIGHTS else start[:2] == b"PK")


def _agree(one: Result, other: Result) -> bool:
    return (one.status, one.settings) == (other.status, other.settings) and all(
        math.isclose(x, y, rel_tol=STORED_PRECISION)
        for name, x in one.metrics.items()
        if x is not None and (y := other.metrics.get(name)) is not None
    )
