"""How far round-off alone moves a network's score, with the seed and the data fixed.

    python benchmarks/round_off.py MODEL [--task TASK] [evaluate's other options]

Processors add up vectors in different orders. This trains as the processor would, again with torch
and its libraries held to AVX2, and twice with the rate moved in its seventh digit.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from processes import run_command

from curvbench import Result

AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


def train(options: str, **environment: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        run_command(f"evaluate {options} --out {folder}", OMP_NUM_THREADS="1", **environment)
        return Result.load(*Path(folder).glob("*.json"))


def main(options: str) -> None:
    usual = train(options)
    others = {"AVX2": train(options, **AVX2)}
    for nudge in (-1e-6, 1e-6):
        others[f"rate {nudge:+}"] = train(f"{options} --lr {usual.chosen['lr'] * (1 + nudge)}")
    print(f"usual: {usual.metrics[usual.ranked_by]:.4g}")
    for name, run in others.items():
        gaps = np.abs(np.divide(run.history["loss"], usual.history["loss"]) - 1)
        growth = ", ".join(f"{gaps[epoch - 1]:.0e} in epoch {epoch}" for epoch in (1, 3, 10, 30))
        print(f"{name}: {run.metrics[run.ranked_by]:.4g}; the loss differs by {growth}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--task", default="sphere/heat")
    arguments, rest = parser.parse_known_args()
    main(" ".join([f"--model {arguments.model} --task {arguments.task}", *rest]))
