"""`--films` records a rollout, and later reports play it without the weights."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from curvbench import CurvbenchWarning, Dataset, evaluate, write_leaderboard
from curvbench.evaluation.results.films import Film

MOVING = Dataset(Path(__file__).parents[1] / "fixtures/v2/moving.zarr")


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filmed")
    evaluate("persistence", data=MOVING, out=folder)
    (table,) = write_leaderboard(folder, folder, films=True)
    return table.runs[0]


def played_frames(folder):
    write_leaderboard(folder, folder)
    page = (folder / "index.html").read_text("utf-8")
    (table,) = json.loads(re.search('id="data">(.*?)</script>', page)[1])["tables"].values()
    return table["rows"][0].get("frames")


def test_the_film_of_persistence_errs_by_the_change_since_the_start(filmed):
    first_test = int(np.argmax(MOVING.split == 2))
    frames = MOVING.trajectory(first_test)[MOVING.header.targets[0]].values
    frames = np.linalg.norm(frames, axis=2) if frames.ndim == 3 else frames
    truth, error = map(Film.load, Film.paths(filmed))
    for film, expected in (truth, frames), (error, frames[0] - frames):
        np.testing.assert_allclose(film.frames, expected, atol=np.ptp(expected) / 254)
    assert played_frames(filmed.file.parent) == len(frames)


def test_a_film_of_another_score_or_a_damaged_one_is_not_played(filmed, tmp_path):
    folder = shutil.copytree(filmed.file.parent, tmp_path / "runs")
    path = folder / "films" / f"{filmed.stem}.npz"
    replace(Film.load(path), score=123.0).save(path)
    assert played_frames(folder) is None
    path.write_bytes(path.read_bytes()[:100])
    with pytest.warns(CurvbenchWarning, match="is not a film"):
        assert played_frames(folder) is None
