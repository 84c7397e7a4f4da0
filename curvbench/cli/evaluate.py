import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from curvbench.cli import options as shared
from curvbench.cli.options import literal, option, pairs
from curvbench.core.errors import NotApplicable


def evaluate(
    model: Annotated[str | None, option("A name, FILE.py:Class or package.module:Class.")] = None,
    predictions: Annotated[Path | None, option("A .npy file to score instead.")] = None,
    from_run: Annotated[Path | None, option("A saved result to probe instead.", "--from")] = None,
    task: Annotated[str | None, option("A named task, such as wrinkle/heat.")] = None,
    data: Annotated[Path | None, option("A dataset instead.")] = None,
    budget: shared.Budget = "cpu",
    seed: Annotated[int, option("Of the weights and the order of samples.")] = 0,
    device: shared.Device = "auto",
    model_arg: Annotated[list[str] | None, option("KEY=VALUE, for the constructor.")] = None,
    epochs: shared.Epochs = None,
    lr: shared.Rate = None,
    batch_size: shared.BatchSize = None,
    noise: shared.Noise = 0.0,
    tune: shared.Tune = False,
    literature: shared.Literature = False,
    probe: shared.Probes = None,
    name: Annotated[str | None, option("The model's name on the leaderboard.")] = None,
    out: Annotated[Path | None, option("The folder for the result. Default: runs.")] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Fit a model, and score it on the test split."""
    options = dict(locals())

    import curvbench

    del options["as_json"]
    arguments = pairs("--model-arg", options.pop("model_arg"))
    options["model_args"] = {key: literal(value) for key, value in arguments.items()}
    options["probes"] = options.pop("probe") or ()
    options["out"] = out = out or (None if from_run else Path("runs"))
    with redirect_stdout(sys.stderr):  # The user's model may print.
        result = curvbench.evaluate(**options)
    if as_json:
        print(result.to_json(), end="")
    if result.status == "not-applicable":
        raise NotApplicable(result.message)
    if not as_json:
        scores = (f"{name} {x:.4g}" for name, x in result.metrics.items() if x is not None)
        print(result.message or f"{result.model} on {result.task}: {', '.join(scores)}")
        for probe_name, report in result.probes.items():
            print(f"  {probe_name}: {_summary(report)}")
        is_own_network = result.settings.get("source") and result.history
        if is_own_network and result.budget == "cpu" and not (lr or tune or from_run):
            print("It trained at the default rate. --tune gives it the search that built-ins had.")
        print(f"Saved {out / result.stem}.json" if out else f"Updated {from_run}")


def _summary(report: dict[str, Any]) -> str:
    match report:
        case {"message": message, "status": status}:
            return f"{status.replace('-', ' ')}. {message}"
        case {"diverged_at": None, "rel_l2": errors}:
            return f"rel_l2 {errors[-1]:.3g} after {len(errors)} steps"
        case {"diverged_at": step}:
            return f"diverged at step {step}"
        case {"coarser": coarser, "finer": finer}:
            return f"{_summary(coarser)}; {_summary(finer)}"
        case {"bands": bands}:
            return "paper_l2 " + ", ".join(f"{b['paper_l2']:.3g} {b['name']}" for b in bands)
        case {"break_even_solves": solves}:
            rivals = ", ".join(
                f"{name}'s {1000 * seconds:.3g} ms"
                for name in ("fem", "meshfree")
                if (seconds := report.get(f"{name}_inference_seconds_per_sample"))
            )
            own = 1000 * report["inference_seconds_per_sample"]
            pays = "never pays" if solves == "never" else f"pays after {solves:,} solves"
            return f"{own:.3g} ms a sample, against {rivals}; training {pays}"
        case {"status": "ok"}:
            return f"paper_l2 {report['paper_l2']:.3g} on {report['vertices']:,} vertices"
    return report["status"]
