"""The CPU time of each `--help` and each `list`, from the start of Python. Not on Windows.

python benchmarks/start.py
"""

import os
import subprocess
import sys

from typer.main import get_command

from curvbench.cli.main import app

KINDS = "surfaces", "pdes", "tasks", "models", "suites"


def seconds(arguments: list[str]) -> float:
    command = [sys.executable, "-c", "from curvbench.cli.main import main; main()", *arguments]
    before = os.times()
    subprocess.run(command, check=True, capture_output=True)
    after = os.times()
    return sum(getattr(after, x) - getattr(before, x) for x in ("children_user", "children_system"))


if __name__ == "__main__":
    helps = ([name, "--help"] for name in get_command(app).commands)
    for arguments in ["--help"], *helps, *(["list", kind] for kind in KINDS):
        print(f"{' '.join(arguments):20} {seconds(arguments):.2f} s")
