"""What a release wrote must open, whole, in every later one."""

from pathlib import Path

import pytest

import curvbench
from curvbench.evaluation.metrics import score
from curvbench.evaluation.registry import BUILT_IN
from curvbench.evaluation.saved import SavedRun

FIXTURES = Path(__file__).parents[1] / "fixtures"
DATASETS, RUNS = (sorted(FIXTURES.glob(pattern)) for pattern in ("v*/*.zarr", "v*/runs*/*.json"))


@pytest.mark.parametrize("path", DATASETS, ids=lambda path: path.name)
def test_a_stored_dataset_is_what_its_recipe_still_makes(path):
    checks = {check.name: check.ok for check in curvbench.verify(path).checks}
    assert checks["recipe"]
    assert all(checks.values())


@pytest.mark.parametrize("path", RUNS, ids=lambda path: path.stem)
def test_a_stored_run_still_gives_its_scores(path):
    saved = SavedRun.open(path)
    data = curvbench.Dataset(path.parents[1] / Path(saved.result.data).name)
    scores = score(saved.predictor(data).predict, data.samples("test")).as_dict()
    assert scores == pytest.approx(saved.result.metrics, rel=1e-3)


def test_every_built_in_model_has_a_stored_run():
    assert {SavedRun.open(path).model.name for path in RUNS} == set(BUILT_IN)


def test_stored_results_rank(tmp_path):
    tables = curvbench.write_leaderboard(FIXTURES / "v1" / "runs", tmp_path)
    assert sorted(len(table.rows) for table in tables) == [1, 1, 29]
