import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from curvbench.cli import options as shared
from curvbench.cli.options import literal, option
from curvbench.core.errors import NotApplicable
from curvbench.core.text import pairs


@shared.with_training_options
def evaluate(
    context: typer.Context,
    model: Annotated[str | None, option("A name, FILE.py:Class or package.module:Class.")] = None,
    predictions: Annotated[
        Path | None, option("A .npy or .npz file of predictions to score in place of a model.")
    ] = None,
    rollout: Annotated[
        bool, option("Each prediction was made from the model's own earlier ones.", "--rollout")
    ] = False,
    from_true_frames: Annotated[
        bool,
        option("Each was made from the true frame before it. Ranked apart.", "--from-true-frames"),
    ] = False,
    declare: Annotated[
        str | None, option("Training done elsewhere: steps=N,parameters=N,device-hours=X.")
    ] = None,
    keep_predictions: Annotated[
        bool,
        option(
            "Save the predictions too, for verify to score without the model.", "--keep-predictions"
        ),
    ] = False,
    from_run: Annotated[
        Path | None,
        option("A saved result, to which --probe adds without training again.", "--from"),
    ] = None,
    weights: Annotated[
        Path | None, option("A saved run, whose network is scored on these data.")
    ] = None,
    task: Annotated[str | None, option("A named task, such as wrinkle/heat.")] = None,
    data: Annotated[Path | None, option("A dataset, in place of --task.")] = None,
    budget: shared.Budget = "cpu",
    seed: Annotated[int, option("The seed of the weights and the order of samples.")] = 0,
    device: shared.Device = "auto",
    model_arg: Annotated[
        list[str] | None, option("KEY=VALUE, for the model's constructor. Repeatable.")
    ] = None,
    probe: shared.Probes = None,
    validate_only: shared.ValidateOnly = False,
    name: shared.Name = None,
    out: Annotated[Path | None, option("The folder for the result. Default: runs.")] = None,
    config: shared.Config = None,
    tensorboard: shared.TensorBoard = None,
    as_json: shared.AsJson = False,
    **training: Any,
) -> None:
    """Fit a model, and score it on the test split."""
    import curvbench
    from curvbench.evaluation.config import configured
    from curvbench.evaluation.probes import summary

    options = shared.given(context)
    options.pop("as_json", None)
    if options.pop("model_arg", None):
        arguments = pairs("--model-arg", model_arg)
        options["model_args"] = {key: literal(value) for key, value in arguments.items()}
    if options.pop("probe", None):
        options["probes"] = shared.items(probe)
    options = configured(curvbench.evaluate, options)
    from_run = options.get("from_run")
    out = options.setdefault("out", None if from_run else "runs")
    with redirect_stdout(sys.stderr):  # The user's model may print.
        result = curvbench.evaluate(**options)
    if as_json:
        print(result.to_json(), end="")
    if result.status == "not-applicable":
        raise NotApplicable(result.message)
    if not as_json:
        print(result.summary)
        for probe_name, report in result.probes.items():
            print(f"  {probe_name}: {summary(probe_name, report, result.rules)}")
        is_own_network = result.settings.get("source") and result.history
        if (
            is_own_network
            and result.budget == "cpu"
            and result.settings["lr"]
            and not (options.get("lr") or from_run)
        ):
            print("It trained at the default rate. --tune gives it the search that built-ins had.")
        if result.attempt > 1 and not from_run:
            print("The folder holds this run with another outcome too. Both are kept.")
        print(f"Saved {Path(out) / result.stem}.json" if out else f"Updated {from_run}")
