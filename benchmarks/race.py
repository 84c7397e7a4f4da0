"""`calibrated` against `simulator`, and how far a busy machine moves a speed-up.

    python benchmarks/race.py [DATASET ...]

A dataset holds Barkley's equations, and the default is the task `blobs/barkley`. The speed-up of a
network is measured on its own, and then beside four processes that only compute, and beside four
that stream through memory.
"""

import subprocess
import sys
import tempfile
from contextlib import ExitStack

import numpy as np

import curvbench
from curvbench.evaluation.probes.front import SPEEDUPS, front_time

LOADS = {
    "compute": "while True: pass",
    "stream": "import numpy as np\nx = np.ones(2**22)\nwhile True: x = np.sqrt(x)",
}
ROUNDS = 2


def against_simulator(report: dict) -> None:
    simulator = [level for level in report["front"] if level["solver"] == "simulator"]
    errors, seconds = (
        np.array([level[key] for level in simulator]) for key in ("error", "seconds")
    )
    preparation = simulator[2]["seconds_cold"] - simulator[2]["seconds"]
    for level in report["front"]:
        factor = front_time(errors, seconds, level["error"])[0] / level["seconds"]
        print(
            f"  {level['solver']} {level['refinements']}: {level['error']:.3g} in "
            f"{1e3 * level['seconds']:.3g} ms, {factor:.3g}× as fast as simulator; it prepares in "
            f"{(level['seconds_cold'] - level['seconds']) / preparation:.2f}× simulator 2's time"
        )


def probe(run: curvbench.Result, load: str | None = None) -> dict:
    with ExitStack() as stack:
        for _ in range(4 if load else 0):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", LOADS[load]]))
            stack.callback(process.kill)
        return curvbench.evaluate(from_run=run, probes="cost", device="cpu").probes["cost"]


for data in sys.argv[1:] or ["blobs/barkley"]:
    with tempfile.TemporaryDirectory() as folder:
        options = {"train_steps": 300, "lr": 0.03, "device": "cpu", "out": folder}
        run = curvbench.evaluate("curvformer2", task=data, **options)
        print(data)
        against_simulator(probe(run))
        for _ in range(ROUNDS):
            idle = probe(run)
            for load in LOADS:
                busy = probe(run, load)
                moves = (f"{key} {busy[key] / idle[key] - 1:+.1%}" for key in SPEEDUPS)
                print(f"  Beside four that {load}: {', '.join(moves)}", flush=True)
