"""A number's predictions against its true values, over the test split."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.samples import Samples
from curvbench.plotting.files import save_figure
from curvbench.plotting.paper import as_text, paper_style
from curvbench.scoring.scores import forecasts
from curvbench.scoring.stepping import Forecast

MARKERS = "osD^vP<>"


def draw_parity(out: Path, test: Samples, name: str, models: Mapping[str, Forecast]) -> None:
    if out.suffix.lower() == ".gif" or not models or not len(test):
        raise CurvbenchError(
            f"{name} is one number, so it is drawn as a model's predictions against the test "
            "split's truth. Give --run or --predictions, and a still picture as --out."
        )
    with paper_style():
        figure = Figure((3.4, 3.4), layout="constrained")
        axes = figure.add_subplot(aspect="equal", adjustable="datalim")
        for marker, (heading, forecast) in zip(MARKERS, models.items(), strict=False):
            true, predicted = pairs_of(forecast, test, name)
            axes.plot(true, predicted, marker, markersize=3, label=as_text(heading))
        axes.axline((true[0], true[0]) if len(true) else (0, 0), slope=1, color="#999", zorder=0)
        axes.set(xlabel=as_text(f"true {name}"), ylabel=as_text(f"predicted {name}"))
        axes.locator_params(nbins=4)
        axes.legend(frameon=False)
        save_figure(figure, out, 300)


def pairs_of(forecast: Forecast, test: Samples, name: str) -> Floats:
    """(2, sample): the true and the predicted number, where that is not masked."""
    pairs = []
    for batch, prediction in forecasts(forecast, test):
        target = batch.targets[name]
        pairs.append(
            np.concatenate([target.values, batch.placed(prediction)[name]], 2)[target.known]
        )
    return np.concatenate(pairs).T
