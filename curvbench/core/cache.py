"""Where the tasks' datasets and the compiled equations are kept."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if folder := os.environ.get("CURVBENCH_CACHE"):
        return Path(folder).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "curvbench"
