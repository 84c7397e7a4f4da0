"""`--validate-only` reads nothing of the test split, and is never ranked among test scores."""

import shutil

import numpy as np
import pytest
import zarr

import curvbench
from curvbench import CurvbenchError, CurvbenchWarning, Dataset, evaluate, sweep
from tests.datasets.cars import cars

MODELS = {"linear": {}, "resnet": {"epochs": 2}}


def with_broken_test_chunks(source, path):
    """Each trajectory gets a chunk of its own, and those of the test split lose their bytes."""
    shutil.copytree(source, path)
    for name in Dataset(path).field_names:
        old = zarr.open_array(path / name)
        kept = {"dimension_names": old.metadata.dimension_names, "compressors": old.compressors}
        chunks, values = (1, *old.shape[1:]), old[...]
        zarr.create_array(path / name, data=values, chunks=chunks, overwrite=True, **kept)
        for row in np.flatnonzero(Dataset(source).split == 2):
            (path / name / f"c/{row}/0/0").write_bytes(b"damaged")
    return path


@pytest.mark.parametrize("model", MODELS)
def test_damage_to_the_test_split_goes_unnoticed(model, small, tmp_path):
    data, options = with_broken_test_chunks(small().path, tmp_path / "d.zarr"), MODELS[model]
    with pytest.raises(CurvbenchError, match="damaged"):
        evaluate(model, data=data, **options)
    run = evaluate(model, data=data, validate_only=True, out=tmp_path / "a", **options)
    (swept,) = sweep(tmp_path / "b", models=model, tasks=data, validate_only=True, **options)
    tested = evaluate(model, data=small(), **options)
    assert run.split == swept.split == "validation"
    assert run.stem == swept.stem != tested.stem
    chosen = min(entry["paper_l2"] for entry in tested.search)
    assert run.score == swept.score == pytest.approx(chosen, rel=1e-5)
    assert curvbench.validation_score(model, data=data, **options) == pytest.approx(chosen)
    assert curvbench.verify(tmp_path / "a").ok


def test_weights_are_validated_without_the_test_split_that_they_were_scored_on(own_copy, tmp_path):
    run = evaluate("resnet", data=own_copy, epochs=1, out=tmp_path / "runs")
    zarr.open_array(own_copy / "u", mode="r+")[24:] = np.nan
    again = evaluate(weights=run, data=own_copy, validate_only=True)
    assert again.score == pytest.approx(min(run.history["validation"]), rel=1e-5)


def test_the_noise_of_the_training_is_in_no_validation_score(small):
    asked = {"data": small(), "epochs": 1, "noise": 1.0}
    run = evaluate("resnet", validate_only=True, **asked)
    assert curvbench.validation_score("resnet", **asked) == run.score
    assert run.score != pytest.approx(min(run.history["validation"]))


def test_no_number_of_the_test_split_is_read(tmp_path):
    data = Dataset.from_samples(tmp_path / "d.zarr", cars(12, subdivisions=1), targets=["cost"])
    before = evaluate("nearest", data=data, validate_only=True).score
    zarr.open_array(data.path / "cost", mode="r+").oindex[data.split == 2] = np.inf
    run = evaluate("nearest", data=data.path, validate_only=True, out=tmp_path / "runs")
    assert run.score == before


def test_it_is_in_the_frame_but_on_no_leaderboard(small, cli):
    command = "evaluate", "--data", small().path, "--model"
    assert "validation split" in cli(*command, "fem", "--validate-only").out
    assert "only 1 run of --validate-only" in cli("leaderboard", "runs").err
    assert cli(*command, "persistence").code == 0
    with pytest.warns(CurvbenchWarning, match="leaves out 1 run"):
        (table,) = curvbench.write_leaderboard("runs", "site")
    assert [row.label for row in table.rows] == ["persistence"]
    frame = curvbench.read_results("runs")
    assert dict(zip(frame.model, frame.split, strict=True)) == {
        "fem": "validation",
        "persistence": "test",
    }


def test_what_would_read_the_test_split_or_has_seen_the_validation_is_refused(small, tmp_path):
    asked = {"data": small(), "validate_only": True}
    seen = evaluate("resnet", data=small(), epochs=1, literature=True, out=tmp_path)
    run = evaluate("resnet", epochs=1, out=tmp_path, **asked)
    for options, cause in [
        ({"model": "fem", "probes": "rigid", **asked}, "leaves unread"),
        ({"from_run": run, "probes": "rigid"}, "leaves unread"),
        ({"model": "resnet", "literature": True, **asked}, "score nothing"),
        ({"weights": seen, **asked}, "validation data too"),
    ]:
        with pytest.raises(CurvbenchError, match=cause):
            evaluate(**options)
