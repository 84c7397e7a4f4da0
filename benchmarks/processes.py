"""Time and peak memory of a whole curvbench process."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def run_command(arguments: str, **environment: str) -> Usage:
    command = [sys.executable, "-m", "curvbench", *arguments.split()]
    start = time.perf_counter()
    process = subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    errors = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"curvbench {arguments} failed:\n{errors}")
    return Usage(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
