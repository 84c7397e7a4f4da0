"""The rows of all tasks and budgets, gathered by model, for one table or one figure."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from curvbench.evaluation.results.budget_class import DECLARED, UNKNOWN
from curvbench.evaluation.results.choice import with_all_data
from curvbench.evaluation.results.grouping import OF_THE_TASK, group, model_key
from curvbench.evaluation.results.record import Result
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.ranking import Table
from curvbench.leaderboard.rows import Row, labels
from curvbench.training.options import TRAINING

# Settings that a budget's name states.
OF_THE_BUDGET = [name for name, option in TRAINING.items() if option.metadata["marks"] == "table"]
Parts = tuple[str, ...]  # of a budget class's name


@dataclass(frozen=True)
class ComparedModel:
    name: str
    budget: tuple[str, ...]  # the parts of its name
    rows: list[Row]  # on each task the best first

    def on(self, table: Table) -> list[Row]:
        return [row for row in self.rows if row.runs[0].fingerprint == table.fingerprint]


def datasets_of(contents: Contents) -> list[Table]:
    """One table of each dataset that is shown, in the order chosen."""
    tables = [first for first, *_ in group(contents.focus, lambda table: table.fingerprint)]
    return sorted(tables, key=lambda table: contents.selection.task_place(table.runs[0]))


def compared_models(contents: Contents, sizes_together: bool = False) -> list[ComparedModel]:
    """A name says in brackets how its budget differs from the plainest.

    With `sizes_together`, a model is one entry on every amount of training data.
    """
    shown = {table.fingerprint for table in contents.focus}
    tables = (table for table in contents.tables if table.fingerprint in shown)
    # A classical model stands in every table of its dataset.
    unique = {id(row.runs[0]): row for table in tables for row in table.rows}
    budget_of: Callable[[Result], Parts]
    firsts, budget_of = [row.runs[0] for row in unique.values()], _whatever_the_size
    if not sizes_together:
        firsts, budget_of = with_all_data(firsts, contents.selection.models), _parts
    rows = [unique[id(run)] for run in firsts]
    ignored = (*OF_THE_TASK, *OF_THE_BUDGET)
    keys: dict[Row, Hashable] = {}
    for alike in group(rows, lambda row: row.runs[0].division):
        key = model_key((row.runs[0] for row in alike), ignored)
        keys |= {row: (key(row.runs[0]), budget_of(row.runs[0])) for row in alike}
    models = group(rows, keys.__getitem__)
    budgets = [budget_of(own[0].runs[0]) for own in models]
    runs = [[run for row in own for run in row.runs] for own in models]
    names = labels(runs, (*ignored, "trained", "origin", "fine_tune"))
    usual = plainest(budgets)
    compared = [
        ComparedModel(name + _departure(name, budget, usual), budget, own)
        for name, budget, own in zip(_distinct(names, budgets), budgets, models, strict=True)
    ]
    return sorted(compared, key=lambda x: contents.selection.model_place(x.rows[0].runs[0]))


def plainest(budgets: Iterable[Parts]) -> Parts:
    """With the fewest departures; of those, the commonest."""
    counts = Counter(budget for budget in budgets if budget)
    return min(sorted(counts), key=lambda x: (len(x), -counts[x]), default=())


def _parts(run: Result) -> Parts:
    return tuple(run.division_parts)


def _whatever_the_size(run: Result) -> Parts:
    """A classical model has a budget class only where it was fitted on less data."""
    if not (
        run.budget_class and (run.settings.keys() & {"epochs", "trained"} or run.self_reported)
    ):
        return ()
    return _parts(replace(run, budget_class=run.budget_class.without("train_size")))


def _departure(name: str, own: Parts, common: Parts) -> str:
    if not own or own == common:
        return ""
    parts = [part for part in own if part not in common] if set(common) <= set(own) else own
    said = [UNKNOWN, DECLARED, *(part for part in parts if "trained" in part and part in name)]
    unsaid = [part for part in parts if part not in said]
    return f" [{', '.join(unsaid)}]" if unsaid else ""


def _distinct(names: Sequence[str], budgets: Sequence[Parts]) -> list[str]:
    seen: Counter[tuple[str, Parts]] = Counter()
    distinct = []
    for name, budget in zip(names, budgets, strict=True):
        seen[name, budget] += 1
        distinct.append(name + f" #{seen[name, budget]}" * (seen[name, budget] > 1))
    return distinct
