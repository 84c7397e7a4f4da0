"""What an installation holds of the folder results/."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def shipped(root):
    builder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(root))
    return {x.distribution_path: Path(x.path) for x in builder.recurse_included_files()}


def test_contributed_predictions_stay_out_of_the_wheel(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    kept = {"a.json", "a.safetensors", "films/a.npz", "scenes/a.npz"}
    for name in (*kept, "a.npz"):
        (file := tmp_path / "results" / name).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert shipped(tmp_path).keys() == {f"curvbench/published/{name}" for name in kept}


def test_the_wheel_is_under_30_megabytes_even_unpacked():
    assert sum(file.stat().st_size for file in shipped(ROOT).values()) < 30e6
