"""Worker processes, seen from outside."""

import subprocess
import sys

SCRIPT = """
import multiprocessing
from curvbench.core.workers import Workers

locks = []

def double(x):
    locks.append(multiprocessing.get_context("spawn").Lock())  # as some libraries do
    return 2 * x

if __name__ == "__main__":
    print(list(Workers(2).in_order(double, range(3))))
"""


def test_workers_that_have_finished_end_without_a_warning(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    ended = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("[0, 2, 4]\n", "")
