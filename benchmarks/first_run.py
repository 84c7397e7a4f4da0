"""What a new user waits for, with nothing compiled and nothing cached.

    python benchmarks/first_run.py COMMIT   # blobs/barkley by default, at that commit and now
    python benchmarks/first_run.py --demo   # `make demo`, and its longest silence in a pipe

Run it on an idle machine, and after the install.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from processes import ROOT, checkout, run_command

from curvbench import Dataset

TASK = "blobs/barkley"


def empty_caches(folder: Path) -> dict[str, str]:
    names = "NUMBA_CACHE_DIR", "CURVBENCH_CACHE", "MPLCONFIGDIR"
    return {name: tempfile.mkdtemp(dir=folder) for name in names}


def generation(commit: str, folder: Path) -> None:
    with checkout(commit) as earlier:
        old, new = (
            run_command(
                f"generate --task {TASK} --out {folder / name}",
                PYTHONPATH=str(code),
                PYTHONSAFEPATH="1",  # or the package in the working folder would come first
                **empty_caches(folder),
            )
            for name, code in (("old", earlier), ("new", ROOT))
        )
    before, now = Dataset(folder / "old"), Dataset(folder / "new")
    assert before.header.fingerprint == now.header.fingerprint
    rows = range(len(now))
    gap = max(
        np.abs(theirs - ours).max()
        for name in now.field_names
        for theirs, ours in zip(before.values(name, rows), now.values(name, rows), strict=True)
    )
    print(
        f"{TASK}: {old.seconds:.0f} s at {commit} and {new.seconds:.0f} s now, "
        f"{old.seconds / new.seconds:.2f}× as fast; {old.cpu_seconds:.0f} s and "
        f"{new.cpu_seconds:.0f} s of CPU time; values differ by at most {gap:.1e}"
    )


def demo(folder: Path) -> None:
    if (ROOT / "demo").exists():
        raise SystemExit("Remove the folder demo first: a sweep skips the runs that it finds.")
    times, environment = [time.perf_counter()], os.environ | empty_caches(folder)
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(["make", "demo"], cwd=ROOT, env=environment, **piped) as make:
        for line in make.stdout:
            times.append(time.perf_counter())
            print(f"{times[-1] - times[0]:6.1f} s  {line}", end="", flush=True)
    times.append(time.perf_counter())
    if make.returncode:
        raise SystemExit("make demo failed.")
    print(
        f"make demo: {times[-1] - times[0]:.0f} s, silent for {np.diff(times).max():.1f} s at most"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1] == "--demo":
            demo(Path(scratch))
        else:
            generation(sys.argv[1], Path(scratch))
