import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from curvbench.cli.options import AsJson, literal, option, pairs
from curvbench.core.errors import NotApplicable


def evaluate(
    model: Annotated[str | None, option("A name, FILE.py:Class or package.module:Class.")] = None,
    predictions: Annotated[Path | None, option("A .npy file to score instead.")] = None,
    task: Annotated[str | None, option("A named task, such as wrinkle/heat.")] = None,
    data: Annotated[Path | None, option("A dataset instead.")] = None,
    budget: Annotated[str, option("smoke, cpu or paper.")] = "cpu",
    seed: Annotated[int, option("Of the weights and the order of samples.")] = 0,
    device: Annotated[str, option("auto, cpu or cuda.")] = "auto",
    model_arg: Annotated[list[str] | None, option("KEY=VALUE, for the constructor.")] = None,
    epochs: Annotated[int | None, option("Override the budget; the run ranks apart.")] = None,
    lr: Annotated[float | None, option("The peak learning rate.")] = None,
    batch_size: Annotated[int | None, option("Override the budget; the run ranks apart.")] = None,
    tune: Annotated[bool, option("Search the learning rate on validation.", "--tune")] = False,
    name: Annotated[str | None, option("The model's name on the leaderboard.")] = None,
    out: Annotated[Path, option("The folder for the result and the weights.")] = Path("runs"),
    as_json: AsJson = False,
) -> None:
    """Fit a model, and score it on the test split."""
    options = dict(locals())

    import curvbench

    del options["as_json"]
    arguments = pairs("--model-arg", options.pop("model_arg"))
    options["model_args"] = {key: literal(value) for key, value in arguments.items()}
    with redirect_stdout(sys.stderr):  # The user's model may print.
        result = curvbench.evaluate(**options)
    if as_json:
        print(result.to_json(), end="")
    if result.status == "not-applicable":
        raise NotApplicable(result.message)
    if not as_json:
        scores = (f"{name} {x:.4g}" for name, x in result.metrics.items() if x is not None)
        print(result.message or f"{result.model} on {result.task}: {', '.join(scores)}")
        print(f"Saved {out / result.stem}.json")
