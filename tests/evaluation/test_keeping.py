"""Nothing in the folder `--out` is lost, and what a run leaves there fits together."""

import os
import stat
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

import curvbench
from curvbench import CurvbenchError, Predictor, Result, evaluate, sweep
from curvbench.evaluation import saved

QUICK = {"epochs": 4, "model_args": {"width": 4, "layers": 1}}


class Moody(Predictor):
    def predict(self, inputs):
        return inputs.current * float(np.get_printoptions()["nanstr"])  # which no digest sees


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*--*")}


def test_another_outcome_is_kept_beside_the_first(small, tmp_path):
    def run(gain, **options):
        with np.printoptions(nanstr=gain):
            return evaluate(Moody, data=small(), out=tmp_path, **options)

    first, before = run("1", probes="rigid"), contents(tmp_path)
    diverged, worse = run("nan"), run("1.1")
    assert before.items() <= contents(tmp_path).items()
    assert [x.file.stem for x in (diverged, worse)] == [f"{first.stem}-2", f"{first.stem}-3"]
    assert (Result.load(diverged.file).status, diverged.stem) == ("diverged", diverged.file.stem)
    assert (run("1.1").file, run("1").probes) == (worse.file, first.probes)
    assert curvbench.verify(tmp_path, quick=True).ok
    assert sweep(tmp_path, models=[Moody], tasks=small()) == [Result.load(worse.file)]


def interrupting(rounds, at):
    def callback(now):
        rounds.append(now.number)
        if now.number == at:
            raise KeyboardInterrupt

    return callback


def test_an_interrupted_evaluation_resumes_to_the_same_score(small, tmp_path):
    asked, rounds = {"data": small(), **QUICK}, []
    with pytest.raises(KeyboardInterrupt):
        evaluate("resnet", out=tmp_path, callbacks=interrupting([], at=3), **asked)
    resumed = evaluate("resnet", out=tmp_path, callbacks=interrupting(rounds, at=None), **asked)
    assert rounds in ([3, 4], [4])
    assert resumed.metrics == evaluate("resnet", **asked).metrics
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("suffix", [".json", ".safetensors", ".zip", ".npz"])
def test_a_users_file_with_a_runs_name_is_left_alone(small, tmp_path, suffix):
    (planned,) = sweep(tmp_path, models="resnet", tasks=small(), epochs=1, dry_run=True)
    (mine := tmp_path / (planned.stem + suffix)).write_text('{"my": "notes"}')
    run = evaluate("resnet", data=small(), epochs=1, out=tmp_path, keep_predictions=True)
    assert mine.read_text() == '{"my": "notes"}'
    assert curvbench.verify(run.file).ok
    assert sweep(tmp_path, models="resnet", tasks=small(), epochs=1, dry_run=True) == [run]


def test_a_result_that_was_cut_short_is_made_again_but_a_newer_format_stays(small, tmp_path):
    file = evaluate("persistence", data=small(), out=tmp_path).file
    os.truncate(file, 100)
    assert evaluate("persistence", data=small(), out=tmp_path).file == file
    file.write_text(newer := file.read_text().replace('"format_version": 2', '"format_version": 9'))
    assert evaluate("persistence", data=small(), out=tmp_path).file != file
    assert file.read_text() == newer


def test_a_disk_that_fills_between_a_runs_files_changes_none(small, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    first, before = evaluate("resnet", data=small(), out=tmp_path, **QUICK), contents(tmp_path)
    monkeypatch.setattr(saved, "write_excerpt", full)
    for seed in 0, 1:
        with pytest.raises(CurvbenchError, match=r"No space left.*paper_l2 \d"):
            evaluate("resnet", data=small(), out=tmp_path, seed=seed, **QUICK)
    (new,) = contents(tmp_path).keys() - before.keys()
    assert before.items() <= contents(tmp_path).items()
    assert (Result.load(tmp_path / new).weights, Result.load(first.file)) == (None, first)


def test_a_kill_between_a_runs_files_leaves_no_result_without_them(small, tmp_path, monkeypatch):
    moved, replace_file = [], Path.replace

    def noting(source, target):
        if Path(target).parent == tmp_path:
            moved.append(Path(target).suffix)
        return replace_file(source, target)

    monkeypatch.setattr(Path, "replace", noting)
    evaluate("resnet", data=small(), out=tmp_path, epochs=1, keep_predictions=True)
    assert moved == [".safetensors", ".zip", ".npz", ".json"]


def test_a_saved_run_is_copied_whole_and_a_renamed_one_is_updated_in_place(small, tmp_path):
    run = evaluate("resnet", data=small(), out=tmp_path / "a", keep_predictions=True, **QUICK)
    renamed = run.file.rename(run.file.with_name("mine.json"))
    assert evaluate(from_run=renamed, probes="rigid").file == renamed
    copy = evaluate(from_run=renamed, out=tmp_path / "deep/b")
    assert replace(copy, data=run.data) == Result.load(renamed)
    assert {x.status for x in curvbench.verify(copy.file).checks if x.name != "task"} == {"ok"}


@pytest.mark.skipif(sys.platform != "linux", reason="It reads modes and the process's mappings.")
@pytest.mark.parametrize("model", ["resnet", "nearest"])
def test_files_honour_the_umask_and_a_loaded_model_maps_none(model, tmp_path):
    data, earlier = Path(__file__).parents[1] / "fixtures/v2/steady.zarr", os.umask(0o027)
    try:
        run = evaluate(model, data=data, out=tmp_path, **QUICK if model == "resnet" else {})
    finally:
        os.umask(earlier)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("*.*")} == {0o640}
    predictor = saved.SavedRun.open(run).predictor(curvbench.Dataset(data))
    assert predictor.parameter_count == run.cost["parameters"]
    assert not [x for x in psutil.Process().memory_maps() if str(tmp_path) in x.path]


def test_two_datasets_get_a_message(small):
    with pytest.raises(CurvbenchError, match="data takes one path"):
        evaluate("fem", data=[small().path, small().path])
