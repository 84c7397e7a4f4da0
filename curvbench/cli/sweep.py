from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import Field
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from curvbench.cli import options as shared
from curvbench.cli.options import literals, option
from curvbench.cli.tables import print_table
from curvbench.core.errors import CurvbenchError, flag
from curvbench.core.text import pairs, printable
from curvbench.training.options import TRAINING

if TYPE_CHECKING:
    from curvbench.evaluation.results.record import Result


def _as_list(entry: Field) -> tuple[None, Any]:
    name, text = flag(entry.name), entry.metadata["help"]
    if entry.type is bool:
        return None, Annotated[list[bool] | None, option(text, f"{name}/--no-{name[2:]}")]
    usual = f" Default: {entry.default}." if entry.default else ""
    return None, Annotated[list[str] | None, typer.Option(name, help=text + usual, metavar="A,B")]


@partial(shared.with_flags, declare=_as_list)
def sweep(
    context: typer.Context,
    out: Annotated[Path, option("The folder for the results.")] = Path("runs"),
    suite: Annotated[
        str | None, option("A named set of models, tasks and probes: see `curvbench list suites`.")
    ] = None,
    models: Annotated[list[str] | None, option("Models, separated by commas.")] = None,
    tasks: Annotated[list[str] | None, option("Tasks or datasets, separated by commas.")] = None,
    seeds: Annotated[
        list[str] | None, option("The seeds themselves, as in 0,1,2. Default: 0.")
    ] = None,
    model_arg: Annotated[
        list[str] | None, option("KEY=A,B: try each value of a constructor's argument. Repeatable.")
    ] = None,
    weights: Annotated[list[str] | None, option("Saved runs to score on these tasks.")] = None,
    name: shared.Name = None,
    probe: shared.Probes = None,
    budget: shared.Budget = "cpu",
    validate_only: shared.ValidateOnly = False,
    device: Annotated[
        str, option("cpu, cuda:N, or cuda, auto or a list, whose GPUs the workers take in turn.")
    ] = "auto",
    workers: shared.Workers = 1,
    scheduler: shared.Scheduler = None,
    dry_run: Annotated[bool, option("List the runs, and start none.", "--dry-run")] = False,
    config: shared.Config = None,
    tensorboard: shared.TensorBoard = None,
    **training: Any,
) -> None:
    """Evaluate many models on many tasks. Run it again to go on where it stopped.

    Each training option takes several values to try, as in --lr 0.003,0.01 or in
    --compile --no-compile. The word none stands for the default. Repeating a flag adds to its
    list, so --seeds 1 --seeds 2 is --seeds 1,2. A sweep has one --budget, the last that is given.
    """
    import curvbench
    from curvbench.evaluation.config import configured
    from curvbench.evaluation.plan import several
    from curvbench.evaluation.suites import SUITES

    options = shared.given(context)
    for key in options.keys() & {"models", "tasks", "weights", "probe"}:
        options["probes" if key == "probe" else key] = shared.items(options.pop(key))
    if "seeds" in options:
        options["seeds"] = _values("seeds", int, options["seeds"])
    for key in options.keys() & TRAINING.keys():
        options[key] = _values(key, TRAINING[key].type, options[key])
    for pair in options.pop("model_arg", ()):
        ((key, text),) = pairs("--model-arg", [pair], "KEY=A,B").items()
        options.setdefault("model_args", {}).setdefault(key, []).extend(literals(text))
    options = configured(curvbench.sweep, options)
    results = curvbench.sweep(**options)
    of_suite = SUITES[options["suite"]].model_args if options.get("suite") else ()
    tried = [key for key in TRAINING if len(several(options.get(key))) > 1 or key == "train_size"]
    arguments = [
        _arguments(run, [*options.get("model_args", ()), *of_suite], tried) for run in results
    ]
    is_raced = any("speedup" in run.probes.get("cost", ()) for run in results)
    rows = [
        [run.task, run.model, str(run.seed), shown, run.status, _score(run)]
        + [_speedup(run)] * is_raced
        for run, shown in zip(results, arguments, strict=True)
    ]
    is_validation = options.get("validate_only")
    score = "validation score" if is_validation else "score"
    print_table(
        ["task", "model", "seed", "arguments", "status", score] + ["speed-up"] * is_raced, rows
    )
    for line in _best(results, arguments) if is_validation else ():
        print(printable(line))
    counts = Counter(result.status for result in results)
    print(", ".join(f"{count} {status}" for status, count in counts.items()))
    if counts["failed"]:
        raise CurvbenchError("Some runs failed. The same command tries them again.")


def _values(name: str, annotation: Any, typed: Sequence[Any]) -> list[Any]:
    """Of the type that `evaluate` gives its one value, so that both make the same run."""
    kind: Any = (*get_args(annotation), annotation)[0]
    if kind is bool:
        return list(typed)
    try:
        return [None if x.lower() == "none" else kind(x) for x in shared.items(list(typed))]
    except ValueError:
        wanted = "whole numbers" if kind is int else "numbers"
        raise CurvbenchError(
            f"{flag(name)} takes {wanted} between commas, not {','.join(typed)!r}."
        ) from None


def _arguments(run: "Result", of_the_model: Sequence[str], tried: Sequence[str]) -> str:
    """Those that tell this run from the sweep's others."""
    is_network = "lr" in run.settings
    usual = {key: TRAINING[key].default for key in tried if is_network and key != "train_size"}
    shown = usual | {key: run.settings[key] for key in tried if key in run.settings}
    shown |= {key: x for key, x in run.settings["model_args"].items() if key in of_the_model}
    return " ".join(f"{key}={value}" for key, value in shown.items())


def _score(run: "Result") -> str:
    return f"{run.ranked_by} {run.score:.3g}" if run.status == "ok" else ""


def _speedup(run: "Result") -> str:
    """Blank if it was not timed, and none if every solver is more accurate."""
    if "speedup" not in (report := run.probes.get("cost", {})):
        return ""
    return f"{report['speedup']:.3g}×" if report["speedup"] else "none"


def _best(results: Sequence["Result"], arguments: Sequence[str]) -> Iterator[str]:
    """For each model and task. Arguments with a seed that has no score cannot win."""
    scores: dict[tuple[str, str], dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for run, shown in zip(results, arguments, strict=True):
        scores[run.model, run.task][shown].append(run.score if run.status == "ok" else None)
    for (model, task), tried in scores.items():
        means = {shown: fmean(seeds) for shown, seeds in tried.items() if None not in seeds}
        if means and len(tried) > 1:
            best = min(means, key=means.__getitem__)
            yield f"Best for {model} on {task}: {best}, with a mean of {means[best]:.3g}."
