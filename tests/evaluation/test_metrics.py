import math

import numpy as np
import pytest

import curvbench
from curvbench.scoring.scores import score


def test_metrics_match_values_worked_by_hand(tmp_path):
    """The unit square, cut along 0–2. Masses: ⅓, ⅙, ⅓, ⅙; each side has the weight ½ in L.

    Sample 1 goes from 0 to 1 everywhere, and errs by 1 at vertex 1, whose hat has the gradient
    (1, −1) on one face. So eᵀMe = ⅙ and eᵀLe = 1; averaged onto vertices 0, 1, 2 the gradient's
    square is ½, 2, ½, which weighs ⅔. Sample 2 goes from x to 3x, and is predicted exactly.
    """
    x = np.array([0, 1, 1, 0.0])
    data = curvbench.Dataset.from_arrays(
        tmp_path / "d",
        vertices=[[0, 0], [1, 0], [1, 1], [0, 1]],
        faces=[[0, 1, 2], [0, 2, 3]],
        u=[[0 * x, 0 * x + 1], [x, 3 * x]],
        dt=1,
        split=[2, 2],
    )
    result = curvbench.evaluate(predictions=np.array([[1, 2, 1, 1], 3 * x]), data=data)
    assert result.metrics == pytest.approx(
        {
            "rel_l2": math.sqrt(1 / 6) / 2,
            "rel_h1": math.sqrt(1 / 6 + 1) / 2,
            "paper_l2": 100 * (1 / 6) / (1 + 2),
            "paper_h1": 100 * (1 / 6 + 2 / 3) / (1 + 2 + 4),
        }
    )
    assert result.self_reported


def test_scores_do_not_depend_on_the_batch_size(small):
    test = small("wrinkle", "heterogeneous-wave", steps=2).samples("test")
    scores = [score(lambda inputs: inputs.extrapolated, test, n).as_dict() for n in (1, 5, 99)]
    assert scores[0] == scores[1] == scores[2]


@pytest.mark.parametrize("pde", ["heat", "wave"])
def test_persistence_scores_100(small, pde):
    metrics = curvbench.evaluate("persistence", data=small("wrinkle", pde)).metrics
    assert (metrics["paper_l2"], metrics["paper_h1"]) == (100, 100)


def test_prescribed_values_are_set_on_every_prediction(small):
    data = small()
    truth = data.read("u")[data.split == 2, 1]
    result = curvbench.evaluate(predictions=truth + 5 * data.read("dirichlet"), data=data)
    assert set(result.metrics.values()) == {0}
