"""The CPU time to list a sweep's runs, at two sizes, and to refuse one that is past the limit.

python benchmarks/large_sweep.py
"""

import tempfile
import time
from contextlib import redirect_stdout, suppress
from io import StringIO

from curvbench.cli.main import main


def seconds(runs: int) -> float:
    seeds = ",".join(map(str, range(runs // 10)))
    flags = "--models resnet --tasks sphere/heat --lr 0.003,0.01 --model-arg width=4,8,16,32,64"
    start = time.process_time()
    with tempfile.TemporaryDirectory() as out, redirect_stdout(StringIO()), suppress(SystemExit):
        main(["sweep", *flags.split(), "--seeds", seeds, "--out", out, "--dry-run"])
    return time.process_time() - start


if __name__ == "__main__":
    seconds(10)  # the imports
    few, many = seconds(500), seconds(5000)
    print(f"500 runs: {few:.2f} s. 5,000 runs: {many:.2f} s, or {many / few:.1f} times as long.")
    print(f"120,000 runs are refused in {seconds(120_000):.2f} s.")
