"""Which runs are the seeds of one model, and which rows of different tasks are one model."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable
from typing import TypeVar

from curvbench.evaluation.results.identity import OF_THE_SEED, row_identity
from curvbench.evaluation.results.record import Result

# Settings that follow from the task, and so do not make another model.
OF_THE_TASK = ("predictions", "weights", "batch_size", "scaling")

T = TypeVar("T")


def group(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def seeds_of_each_model(runs: Iterable[Result]) -> list[list[Result]]:
    """Of runs on one dataset. Each model has one run for each seed, in their order."""
    models = []
    for alike in group(runs, row_identity):
        # Predictions or weights are one model's seeds, unless two of them claim the same seed.
        files = {(run.seed, _file(run)) for run in alike}
        models += [alike] if len(files) == len(dict(files)) else group(alike, _file)
    return [sorted({x.seed: x for x in own}.values(), key=lambda x: x.seed) for own in models]


def is_named(run: Result) -> bool:
    """Whether the user chose its name. The first release did not record that."""
    usual = str(run.settings.get("model", run.model)).rpartition(":")[2].rpartition(".")[2]
    return "name" in run.overrides or run.model != usual


def model_key(firsts: Iterable[Result], ignored: Container[str]) -> Callable[[Result], Hashable]:
    """What makes the rows of different tasks one model: its settings, or else a chosen name.

    `firsts` has one run of each row. A name that has two rows on one task does not say which is
    meant, so its settings must.
    """

    def has_name(run: Result) -> bool:
        return is_named(run) or bool(run.declared)  # What it declares may follow from the task.

    counts = Counter((run.model, run.fingerprint) for run in firsts if has_name(run))
    ambiguous = {name for (name, _), count in counts.items() if count > 1}
    return lambda run: (
        (run.model,) if has_name(run) and run.model not in ambiguous else row_identity(run, ignored)
    )


def _file(run: Result) -> str:
    return str([run.settings.get(key) for key in OF_THE_SEED])
