"""`curvbench sweep`: many runs into one folder, safe to interrupt."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, product
from pathlib import Path
from typing import Any

from curvbench.core.arguments import File, plain
from curvbench.core.arrays import Indices
from curvbench.core.atomic import require_writable
from curvbench.core.errors import CurvbenchError, lookup, warn
from curvbench.core.progress import progress
from curvbench.core.workers import Workers, usable_cores
from curvbench.datasets.schema import Header
from curvbench.evaluation.config import configurable
from curvbench.evaluation.jobs import Job, record_failure, run_job
from curvbench.evaluation.model_spec import ModelSpec
from curvbench.evaluation.probes import probe_names
from curvbench.evaluation.results.identity import blank_result, with_paths
from curvbench.evaluation.results.lookup import Run
from curvbench.evaluation.results.record import Result
from curvbench.evaluation.results.searches import search_key
from curvbench.evaluation.suites import SUITES, Suite
from curvbench.generators.tasks import Data, is_task, task_or_dataset, task_recipe
from curvbench.models.registry import Model, ModelLike
from curvbench.training.callbacks import Callback, checked_callbacks
from curvbench.training.subsets import require_train_size

MAX_RUNS = 100_000


@configurable
def sweep(
    out: File = "runs",
    *,
    suite: str | None = None,
    models: Sequence[ModelLike] = (),
    tasks: Data | Sequence[Data] = (),
    seeds: Sequence[int] | None = None,
    model_args: Mapping[str, Sequence[Any]] | None = None,
    train_size: int | Sequence[int] | None = None,
    weights: Run | Sequence[Run] = (),
    name: str | None = None,
    probes: str | Iterable[str] = (),
    workers: int = 1,
    scheduler: str | None = None,
    dry_run: bool = False,
    config: File | None = None,
    callbacks: Callback | Sequence[Callback] = (),
    tensorboard: File | None = None,
    **options: Any,
) -> list[Result]:
    """Evaluate every model on every task, for every seed, training size and model argument.

    Runs that are already finished in `out` are skipped, and failed ones are tried again.

    Args:
        out: The folder for the results.
        suite: A named set of models, tasks and probes, such as "core". `models`, `tasks` and
            `probes` replace its own.
        models: Models, each as `curvbench.evaluate` takes it.
        tasks: Names of tasks, or paths of datasets.
        seeds: The seeds. The default is 0, or the run's own seed for `weights`.
        model_args: For each constructor argument, the values to try, as in `{"width": [16, 32]}`.
            An argument goes only to the models that take it.
        train_size: A number of training trajectories, or a list of numbers to try.
        weights: Saved runs, each of which stands for a model.
        name: The model's name on the leaderboard.
        probes: The name of a probe, a list of names, or "all".
        workers: The number of processes to use on this machine.
        scheduler: The address of a Dask scheduler, to use in place of `workers`.
        dry_run: Whether only to list the runs. Those still to do have the status "pending".
        config: A TOML file, which may hold any of these arguments except `callbacks`.
        callbacks: A function or a list of them, each called with a `Round` as training goes on.
        tensorboard: A folder in which to log the training.
        **options: The other options of `curvbench.evaluate`, such as `budget` and `tune`.

    Returns:
        A list with a `Result` for each run.
    """
    folder, team = Path(out).absolute(), Workers(workers, scheduler)
    usual = Suite() if suite is None else lookup("suite", suite, SUITES)
    entrants = _specs(_several(models or ()), usual.models, _several(weights or ()), name)
    grid = {k: x for k, x in usual.model_args.items() if any(e.model.takes(k) for e in entrants)}
    options["callbacks"] = checked_callbacks(callbacks, None if dry_run else tensorboard)
    # Without seeds, a saved run keeps its own.
    seeded = [{}] if seeds is None else [{"seed": seed} for seed in _several(seeds)]
    jobs = _plan(
        folder,
        entrants,
        [str(getattr(task, "path", task)) for task in _several(tasks)] or usual.tasks,
        [options | s | {"train_size": n} for s, n in product(seeded, _several(train_size))],
        {key: _several(values) for key, values in {**grid, **(model_args or {})}.items()},
        probe_names(probes or usual.probes),
    )
    results = {stem: job.finished(folder) for stem, job in jobs.items()}
    pending = [jobs[stem] for stem, result in results.items() if result is None]
    if pending and not dry_run:
        require_writable(folder)
        threads = max(usable_cores() // workers, 1) if workers > 1 else None
        if workers > 1:  # A worker would generate a task on one core, while the others wait.
            for task in dict.fromkeys(job.data for job in pending if is_task(job.data)):
                task_or_dataset(task, not options.get("validate_only"))
        work = partial(run_job, folder, Path.cwd(), threads)
        on_death = partial(record_failure, folder, "Its process died, perhaps for lack of memory.")
        with progress("Sweeping", len(pending)) as advance:
            waves = (team.run(work, wave, on_death) for wave in _waves(_in_order(pending, folder)))
            for result in chain.from_iterable(waves):
                results[result.run_name] = result
                if result.status == "failed":
                    warn(f"{result.model} failed on {result.task}: {result.message}")
                advance(note=f"{result.model} on {result.task}: {result.status}")
    return [results[stem] or replace(job.blank, status="pending") for stem, job in jobs.items()]


def _in_order(jobs: Sequence[Job], out: Path) -> list[Job]:
    """First one run of each of the user's own models, so that a fault in it shows at once.

    What was begun before goes last, in case it is what killed the sweep.
    """
    firsts = {job.code: job for job in reversed(jobs) if job.blank.settings["source"]}
    return sorted(jobs, key=lambda x: (x.checkpoints(out).exists(), x is not firsts.get(x.code)))


def _waves(jobs: Sequence[Job]) -> list[list[Job]]:
    """The seeds that share a search for the rate wait until one of them has made it."""
    firsts = {search_key(job.blank): job for job in reversed(jobs)}
    waves: list[list[Job]] = [[], []]
    for job in jobs:
        key = search_key(job.blank)
        waves[key is not None and job is not firsts[key]].append(job)
    return [wave for wave in waves if wave]


def _several(given: Any) -> list[Any]:
    """One value stands for a list of one. A network may be iterable, but is one model."""
    is_one = isinstance(given, str | Mapping) or callable(given) or not isinstance(given, Iterable)
    return [given] if is_one else [plain(item) for item in given]


def _specs(
    models: Sequence[ModelLike], usual: Sequence[str], weights: Sequence[Run], name: str | None
) -> list[ModelSpec]:
    if weights and len(models) > 1:
        raise CurvbenchError("With --weights, --models names only your own model's code: one.")
    if name and len(models or usual) > 1 and not weights:
        raise CurvbenchError("--name names one model. Sweep the others in a command of their own.")
    if weights:
        return [ModelSpec.find(models[0] if models else None, run, name) for run in weights]
    return [ModelSpec.find(model, None, name) for model in models or usual]


def _plan(
    out: Path,
    entrants: Sequence[ModelSpec],
    tasks: Sequence[str],
    variants: Sequence[Mapping[str, Any]],
    grid: Mapping[str, Sequence[Any]],
    probes: list[str],
) -> dict[str, Job]:
    """By file name. All first seeds come before any second one."""
    if not (entrants and tasks and variants):
        raise CurvbenchError("Give a --suite, or both --models and --tasks, and at least one seed.")
    for key in grid:
        if not any(spec.model.takes(key) for spec in entrants):
            entrants[-1].model.check_arguments({key: None})
    with_test = not variants[0].get("validate_only")
    identities = {task: _identify(task, with_test) for task in tasks}
    jobs, split_of = {}, cache(_split_of)
    for options, task, spec in product(variants, tasks, entrants):
        keys = [key for key in grid if spec.model.takes(key)]
        for values in product(*(grid[key] for key in keys)):
            asked = spec.options(**options, model_args=dict(zip(keys, values, strict=True)))
            blank = blank_result(spec.model, asked, *identities[task], spec.name)
            if asked.train_size:
                require_train_size(asked.train_size, split_of(task), blank.task)
            blank = with_paths(blank, asked, None if is_task(task) else Path(task), out)
            jobs[blank.stem] = Job(blank, task, asked, probes, _for_a_worker(spec.model))
            if len(jobs) > MAX_RUNS:
                raise CurvbenchError(f"This sweep is past the limit of {MAX_RUNS:,} runs.")
    return jobs


def _for_a_worker(model: Model) -> ModelLike:
    """What was given as an object may have no name to be found by."""
    if "<" not in model.reference:
        return model.reference
    return partial(model.cls, **model.bound) if model.trained is None else model.trained


def _identify(task: str, with_test: bool) -> tuple[str, str, int, Header | None]:
    """The data's name, fingerprint, vertices and header. No task is generated for this."""
    if is_task(task):
        recipe = task_recipe(task)
        return task, recipe.fingerprint, recipe.vertex_count(), None
    dataset = task_or_dataset(task, with_test)
    return (
        dataset.header.name,
        dataset.header.fingerprint,
        dataset.domains.most_vertices,
        dataset.header,
    )


def _split_of(task: str) -> Indices:
    return (task_recipe(task) if is_task(task) else task_or_dataset(task, False)).split
