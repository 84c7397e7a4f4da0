from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from curvbench.cli import options as shared
from curvbench.cli.options import literal, literals, option
from curvbench.cli.tables import print_table
from curvbench.core.errors import CurvbenchError
from curvbench.core.text import pairs


@shared.with_training_options
def sweep(
    context: typer.Context,
    out: Annotated[Path, option("The folder for the results.")] = Path("runs"),
    suite: Annotated[
        str | None, option("A named set of models, tasks and probes: see `curvbench list suites`.")
    ] = None,
    models: Annotated[list[str] | None, option("Models, separated by commas.")] = None,
    tasks: Annotated[list[str] | None, option("Tasks or datasets, separated by commas.")] = None,
    seeds: Annotated[list[str] | None, option("Seeds, separated by commas. Default: 0.")] = None,
    model_arg: Annotated[
        list[str] | None, option("KEY=A,B: try each value of a constructor's argument. Repeatable.")
    ] = None,
    train_size: Annotated[
        list[str] | None, option("Numbers of training trajectories, separated by commas.")
    ] = None,
    weights: Annotated[list[str] | None, option("Saved runs to score on these tasks.")] = None,
    name: shared.Name = None,
    probe: shared.Probes = None,
    budget: shared.Budget = "cpu",
    device: shared.Device = "auto",
    workers: shared.Workers = 1,
    scheduler: shared.Scheduler = None,
    dry_run: Annotated[bool, option("List the runs, and start none.", "--dry-run")] = False,
    config: shared.Config = None,
    tensorboard: shared.TensorBoard = None,
    **training: Any,
) -> None:
    """Evaluate many models on many tasks. Run it again to go on where it stopped."""
    import curvbench
    from curvbench.evaluation.config import configured
    from curvbench.evaluation.suites import SUITES

    options = shared.given(context)
    for key in options.keys() & {"models", "tasks", "weights", "probe", "seeds", "train_size"}:
        items = shared.items(options.pop(key))
        is_numbers = key in ("seeds", "train_size")
        options["probes" if key == "probe" else key] = (
            list(map(literal, items)) if is_numbers else items
        )
    if options.pop("model_arg", None):
        grid = pairs("--model-arg", model_arg, "KEY=A,B")
        options["model_args"] = {key: literals(text) for key, text in grid.items()}
    options = configured(curvbench.sweep, options)
    results = curvbench.sweep(**options)
    of_suite = SUITES[options["suite"]].model_args if options.get("suite") else ()
    varied = [*options.get("model_args", ()), *of_suite, "train_size"]
    rows = [
        [
            *(result.task, result.model, str(result.seed)),
            " ".join(
                f"{key}={value}"
                for key, value in (result.settings | result.settings["model_args"]).items()
                if key in varied
            ),
            result.status,
            f"{result.ranked_by} {result.metrics[result.ranked_by]:.3g}"
            if result.status == "ok"
            else "",
        ]
        for result in results
    ]
    print_table(["task", "model", "seed", "arguments", "status", "score"], rows)
    counts = Counter(result.status for result in results)
    print(", ".join(f"{count} {status}" for status, count in counts.items()))
    if counts["failed"]:
        raise CurvbenchError("Some runs failed. The same command tries them again.")
