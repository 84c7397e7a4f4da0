"""What an installation holds of the folder results/."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def builder(root):
    return pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(root))


def test_contributed_predictions_stay_out_of_the_wheel(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    kept = {"a.json", "a.safetensors", "films/a.npz", "scenes/a.npz"}
    for name in (*kept, "a.npz"):
        (file := tmp_path / "results" / name).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    shipped = {x.distribution_path for x in builder(tmp_path).recurse_included_files()}
    assert shipped == {f"curvbench/published/{name}" for name in kept}


def test_the_wheel_is_under_30_megabytes(tmp_path):
    (wheel,) = builder(ROOT).build(directory=str(tmp_path), versions=["standard"])
    assert Path(wheel).stat().st_size < 30e6
