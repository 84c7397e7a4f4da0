"""The rows of all tasks and budgets, gathered by model, for one table or one figure."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from curvbench.evaluation.results.budget_class import DECLARED, UNKNOWN
from curvbench.evaluation.results.choice import with_all_data
from curvbench.evaluation.results.grouping import OF_THE_TASK, group, model_key
from curvbench.evaluation.results.identity import row_identity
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
    budget: Parts
    rows: list[Row]  # in each table the best first


def datasets_of(contents: Contents) -> list[Table]:
    """One table of each dataset that is shown, in the order chosen."""
    tables = [alike[0] for alike in group(contents.focus, lambda table: table.scored_as)]
    return sorted(tables, key=lambda table: contents.selection.task_place(table.runs[0]))


def rows_on(tables: Sequence[Table], contents: Contents, sizes_too: bool = False) -> list[Row]:
    """Those of every budget on the same data. Runs on part of them give way, unless `sizes_too`."""
    shown = {table.scored_as for table in tables}
    rows = (row for table in contents.tables if table.scored_as in shown for row in table.rows)
    # A classical model stands in every table of its dataset.
    unique = {id(row.runs[0]): row for row in rows}
    firsts = [row.runs[0] for row in unique.values()]
    kept = firsts if sizes_too else with_all_data(firsts, contents.selection.models)
    return sorted(
        (unique[id(x)] for x in kept), key=lambda x: contents.selection.model_place(x.runs[0])
    )


def compared_models(
    rows: Sequence[Row], varied: Callable[[Result], Container[str]] | None = None
) -> list[ComparedModel]:
    """A name says in brackets how its budget differs from the plainest.

    Rows that differ only in the settings that are `varied` for their runs are one model.
    """
    seeds = {row: [_without(x, varied(x)) if varied else x for x in row.runs] for row in rows}
    firsts = {row: runs[0] for row, runs in seeds.items()}
    ignored = (*OF_THE_TASK, *OF_THE_BUDGET)
    keys: dict[Row, Hashable] = {}
    for alike in group(rows, lambda row: firsts[row].division):
        distinct = {(firsts[x].fingerprint, row_identity(firsts[x])): firsts[x] for x in alike}
        key = model_key(distinct.values(), ignored)
        keys |= {row: (key(firsts[row]), firsts[row].division) for row in alike}
    models = group(rows, keys.__getitem__)
    budgets = [tuple(firsts[own[0]].division_parts) for own in models]
    runs = [[run for row in own for run in seeds[row]] for own in models]
    unnamed = (*ignored, "trained", "origin", "fine_tune")
    names = labels([[*map(_as_chosen, own)] for own in runs], unnamed) if varied else []
    if len(set(zip(names, budgets, strict=False))) < len(models):
        names = labels(runs, unnamed)
    usual = plainest(budgets)
    if varied and set(budgets) - {usual, ()}:  # No title will say what the plainest is.
        usual = usual[:1]
    return [
        ComparedModel(name + _departure(name, budget, usual), budget, own)
        for name, budget, own in zip(_distinct(names, budgets), budgets, models, strict=True)
    ]


def by_dataset(models: Iterable[ComparedModel]) -> dict[Hashable, list[ComparedModel]]:
    """By `scored_as`: the models that were run there, each with just those rows."""
    found: dict[Hashable, list[ComparedModel]] = defaultdict(list)
    for model in models:
        for rows in group(model.rows, lambda row: row.runs[0].scored_as):
            found[rows[0].runs[0].scored_as].append(replace(model, rows=rows))
    return found


def plainest(budgets: Iterable[Parts]) -> Parts:
    """With the fewest departures; of those, the commonest."""
    counts = Counter(budget for budget in budgets if budget)
    return min(sorted(counts), key=lambda x: (len(x), -counts[x]), default=())


def _without(run: Result, names: Container[str]) -> Result:
    def rest(entries: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in entries.items() if name not in names}

    arguments, stated = run.settings.get("model_args", {}), run.budget_class
    if stated:
        # A model's size decides whether it passes the ceiling.
        over = stated.over if rest(arguments) == arguments else None
        stated = replace(stated, departures=rest(stated.departures), over=over)
    is_trained = run.self_reported or run.settings.keys() & {"epochs", "train_steps", "trained"}
    if not is_trained and "train_size" in run.settings and "train_size" in names:
        stated = None  # A classical model has a class only where it was fitted on less data.
    settings = rest(run.settings) | {"model_args": rest(arguments)}
    run = replace(run, settings=settings, overrides=rest(run.overrides), budget_class=stated)
    return replace(run, declared=None) if "train_steps" in names and run.declared else run


def _as_chosen(run: Result) -> Result:
    """Without the sizes that its budget gave it, for which a chart has no room."""
    arguments = run.settings.get("model_args", {}).items()
    chosen = {name: x for name, x in arguments if name in (*run.overrides, "revision")}
    return replace(run, settings=run.settings | {"model_args": chosen})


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
