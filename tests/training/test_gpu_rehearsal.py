"""`make gpu`, on the stand-in."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from curvbench import Result

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "gpu.py"
LONG = "test_vectors_and_rollouts_on_unseen_shapes_score_as_on_a_cpu[diffusionnet-{}]"


@pytest.mark.slow
def test_the_rehearsal_stops_in_time_and_goes_on(tmp_path):
    def rehearse(*flags):
        command = [sys.executable, SCRIPT, "diffusionnet", "--rehearse", "--out", tmp_path, *flags]
        return subprocess.check_output(command, text=True)

    # As an earlier stage would leave it. The tests that it lists are not run again.
    earlier = {LONG.format(pde): "skipped" for pde in ("vector-poisson", "barkley")}
    retried = "test_a_seed_repeats[diffusionnet]"
    (tmp_path / "tests.json").write_text(json.dumps(earlier | {retried: "failed"}))
    assert "again to go on" in rehearse("--stages", "1", "--minutes", "0.001")
    assert "All is done" in rehearse()

    tests = json.loads((tmp_path / "tests.json").read_text())
    assert tests.items() >= (earlier | {retried: "passed"}).items()
    (run,) = map(Result.load, tmp_path.glob("runs/*.json"))
    assert (run.status, run.budget, run.hardware["device"]) == ("ok", "paper", "standin")
    report = (tmp_path / "report.md").read_text("utf-8")
    assert report.count("| `diffusionnet` |") == 2
    assert f"{run.metrics['field_l2']:.3g}" in report
