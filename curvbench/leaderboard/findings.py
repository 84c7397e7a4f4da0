"""What the results say, in words. Every claim is computed from the tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from curvbench.evaluation.results.budget_class import DECLARED, UNKNOWN
from curvbench.evaluation.results.grouping import group
from curvbench.evaluation.suites import SUITES
from curvbench.leaderboard import legends
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.hardware import gpu_of
from curvbench.leaderboard.overall import Standing, SuiteRanking
from curvbench.leaderboard.ranking import Table
from curvbench.leaderboard.rows import Row
from curvbench.leaderboard.text import counted, figure, listed
from curvbench.leaderboard.timing import TIMING_NOISE, Speedup, is_on_gpu
from curvbench.training.budgets import BUDGETS

LUCK = 1.5  # With one seed, a lead of less than this may be luck. docs/results.md has the evidence.
NAMED = 3  # tasks in one sentence
KINDS = {"Surface": "one-step task", "Core": "core task", "Flat": "flat task"}


@dataclass(frozen=True)
class Finding:
    claim: str
    details: list[str]


@dataclass(frozen=True)
class Lead:
    """A network's speed-up on one task."""

    table: Table
    row: Row
    speedup: Speedup
    cold: bool

    @property
    def factor(self) -> float:
        return self.speedup.factor(self.cold)

    @property
    def is_a_win(self) -> bool:
        return self.speedup.is_a_win(self.cold)

    @property
    def has_one_seed(self) -> bool:
        return self.speedup.seeds == 1

    @property
    def name(self) -> str:
        return _name(self.row) + " on a GPU" * is_on_gpu(self.row)

    @property
    def times(self) -> str:
        return self.speedup.text(self.cold)


def findings(contents: Contents) -> list[Finding]:
    """The race first. They keep to the commonest budget, and to each task's main metric."""
    entered = [table for table in contents.usual_tables if _networks(table)]
    tables = [table for table in entered if not table.has_too_few_units]
    raced = [table for table in tables if _is_raced(table)]
    races = group(raced, lambda table: table.raced_suite == "applied")
    races.sort(key=lambda race: race[0].raced_suite == "applied")
    found = [_race(race, contents.rankings) for race in races]
    kinds = group((table for table in tables if not _is_raced(table)), lambda table: table.rules)
    found += map(_accuracy, sorted(kinds, key=lambda kind: -len(kind)))
    if few := [table for table in entered if table.has_too_few_units]:
        where = listed([table.task for table in few], NAMED)
        claim = f"The test set is too small to compare methods on {where}."
        found.append(Finding(claim, legends.scored_on(few)))
    return found or [Finding("No network has a score in this report.", [])]


def verdict(table: Table, cold: bool = False) -> str:
    """Of one task's race."""
    if table.has_too_few_units:
        return f"Nothing can be concluded from {table.units}."
    if not _is_raced(table):
        return "No network was timed against the solver."
    if not (lead := fastest(table, cold)):
        return "No network is as accurate as the coarsest solver."
    if lead.is_a_win:
        return f"{lead.name} is {lead.times} as fast as the best solver."
    if lead.factor >= TIMING_NOISE and not lead.speedup.interval(cold):
        return f"{lead.name} has a speed-up of {lead.times}, but no interval to confirm it."
    if lead.speedup.is_a_bound:
        return f"{lead.name} is more accurate than every solver, but not clearly faster."
    if lead.factor * TIMING_NOISE > 1 or (lead.speedup.interval(cold) or (0, 0))[1] > 1:
        return f"{lead.name} is as fast as the best solver, within the noise."
    return f"The closest, {lead.name}, takes {figure(1 / lead.factor, 2)}× the best solver's time."


def fastest(table: Table, cold: bool = False) -> Lead | None:
    """The network that does best against the solvers, of those as accurate as some level."""
    speedups = ((row, table.clock.speedup(row)) for row in _networks(table))
    leads = (Lead(table, row, speedup, cold) for row, speedup in speedups if speedup)
    return max(leads, key=lambda lead: (lead.is_a_win, lead.factor), default=None)


def budget(contents: Contents) -> str:
    """What the networks were given."""
    tables, budget_class = contents.usual_tables, contents.usual_class
    runs = [run for table in tables for row in _networks(table) for run in row.runs]
    if not runs:
        return ""
    if (stated := runs[0].budget_class) and stated.budget in (UNKNOWN, DECLARED):
        how = "as their authors declare" if stated.budget == DECLARED else "for an unknown time"
        return f"These models were trained elsewhere, {how}, and stand in no budget's table."
    sentence = f"Networks had the {budget_class} budget"
    if known := BUDGETS.get(budget_class or ""):
        limits = [f"at most {x:,} parameters" for x in [known.parameter_ceiling] if x]
        lengths = {
            "train_steps": counted(known.steps, "optimiser step"),
            "epochs": counted(known.epochs, "epoch"),
        }
        used = {"train_steps" if "train_steps" in run.settings else "epochs" for run in runs}
        limits.append(" or ".join(text for name, text in lengths.items() if name in used))
        sentence += f": {', and '.join(limits)}"
    if seconds := [x for run in runs if (x := run.cost.get("training_seconds"))]:
        is_one_core = all(not gpu_of(x) and x.hardware.get("threads") == 1 for x in runs)
        sentence += f". The median run trained for {_duration(median(seconds))}"
        sentence += " on one CPU core" * is_one_core
    is_small = known and known.epochs < BUDGETS["paper"].epochs
    small = "That is far less than the papers use, and longer" if is_small else "Longer"
    return f"{sentence}. {small} training may change the order."


def _race(tables: Sequence[Table], rankings: Sequence[SuiteRanking]) -> Finding:
    warm, cold = (
        sorted((x for table in tables if (x := fastest(table, is_cold))), key=lambda x: -x.factor)
        for is_cold in (False, True)
    )
    won, won_cold = ([lead for lead in leads if lead.is_a_win] for leads in (warm, cold))
    suite = tables[0].raced_suite if len({table.raced_suite for table in tables}) == 1 else None
    where = _share(len(won), tables, f"{suite or 'raced'} task")
    where += " timed" * bool(suite and 1 < len(tables) < len(SUITES[suite].tasks))
    claim = (
        f"{'A' if won else 'No'} network was clearly faster than the best classical solver at "
        f"equal error, on {where}."
    )
    details = []
    if won:
        leads = (f"{x.name}, by {x.times} on {x.table.task}" for x in won[:NAMED])
        details.append(f"{'The largest leads' if won[NAMED:] else 'Fastest'}: {'; '.join(leads)}.")
    elif warm:
        closest = warm[0].table
        details.append(f"{verdict(closest)[:-1]}{f' on {closest.task}' * bool(tables[1:])}.")
    if any(once := [lead.has_one_seed for lead in won or warm[:1]]):
        details.append(f"That rests {'partly ' * (not all(once))}on one seed.")
    if coarse := len(tables) - len(warm):
        on = f"On {counted(coarse, 'task')}, no" if tables[1:] else "No"
        details.append(f"{on} network was as accurate as the coarsest solver.")
    if {lead.table for lead in won_cold} != {lead.table for lead in won}:
        tasks = [x.table.task + " (with one seed)" * x.has_one_seed for x in won_cold]
        who = f"a network wins on {listed(tasks, NAMED)}" if tasks else "no network wins"
    else:
        who = "a network still wins there" if won else "still no network wins"
    if warm or won_cold:
        details.append(f"If the preparation of each new shape counts, {who}.")
    raced = set(tables)
    same = (ranking for ranking in rankings if set(ranking.tables) == raced)
    return Finding(claim, [*details, *(text for ranking in same for text in _leader(ranking))])


def _leader(ranking: SuiteRanking) -> Iterator[str]:
    networks = [x for x in ranking.ranked if x.rows[0].is_learned]
    if networks[1:]:
        first, *others = networks
        close = [_name(x) for x in others if not _leads(first, x, *map(_error, (first, x)))]
        level = f", but not clearly ahead of {listed(close, NAMED)}" if close else ""
        is_partial = any(x.finished and not x.is_reference for x in ranking.unranked)
        scope = "that ran every task" if is_partial else "overall"
        yield f"The most accurate network {scope} is {_name(first)}{level}."


def _error(standing: Standing) -> float:
    return standing.relative_error or 0


def _accuracy(tables: Sequence[Table]) -> Finding:
    kind = KINDS.get(tables[0].rules.title, "task")
    if not (solved := [table for table in tables if _classical(table)]):
        where = _share(len(tables), tables, kind).removeprefix("all of ").replace("both", "the two")
        return Finding(f"No classical method has a score on {where}.", [*_among_networks(tables)])
    won = {table: name for table in solved if (name := _winner(table))}
    best = [(table, _classical(table)[0]) for table in solved]
    lost = [row for table, row in best if _is_ahead_of_all(table, row, _networks(table))]
    where = _share(len(won), solved, kind) + " that have one" * (1 < len(solved) < len(tables))
    claim = (
        f"{'A' if won else 'No'} network was clearly more accurate than the best classical "
        f"method, on {where}."
    )
    details = []
    rivals = sorted({row.model for table in solved for row in _classical(table)})
    if won:
        leads = listed([f"{name} on {table.task}" for table, name in won.items()], NAMED)
        details.append(f"Ahead of {listed(rivals)}: {leads}.")
    if lost:
        leads = _tally(Counter(row.label for row in lost), solved)
        details.append(f"Ahead of every network: {leads}.")
    if close := len(solved) - len(won) - len(lost):
        details.append(f"Too close to call: {counted(close, 'task')}.")
    if unsolved := sum({x.model for x in _classical(table)} == {"linear"} for table in solved):
        on = f"On {counted(unsolved, 'task')} the" if unsolved < len(solved) else "The"
        details.append(f"{on} only classical method is linear, a regression and no solver.")
    if others := [table.task for table in tables if not _classical(table)]:
        details.append(f"No classical method has a score on {listed(others, NAMED)}.")
    return Finding(claim, details)


def _winner(table: Table) -> str | None:
    """Of the networks that beat the classical methods, one is named only if it leads the rest."""
    networks, classical = _networks(table), _classical(table)[0]
    ahead = [row for row in networks if _is_ahead(table, row, classical)]
    if ahead[1:] and not _is_ahead_of_all(table, ahead[0], ahead[1:]):
        return counted(len(ahead), "network")
    return _name(ahead[0]) if ahead else None


def _among_networks(tables: Sequence[Table]) -> Iterator[str]:
    wins = Counter(
        _name(first)
        for table, (first, *others) in zip(tables, map(_networks, tables), strict=True)
        if _is_ahead_of_all(table, first, others)
    )
    if wins:
        yield f"The most accurate network is {_tally(wins, tables)}."
    if close := len(tables) - wins.total():
        yield f"No network is clearly ahead of the others on {counted(close, 'task')}."


def _is_ahead_of_all(table: Table, one: Row, others: Sequence[Row]) -> bool:
    return all(_is_ahead(table, one, other) for other in others)


def _is_ahead(table: Table, one: Row, other: Row) -> bool:
    return _leads(one, other, *(row.mean(table.ranked_by) or 0 for row in (one, other)))


def _leads(one: Row | Standing, other: Row | Standing, low: float, high: float) -> bool:
    """Clearly: by more than the noise that was measured, and than any that was not."""
    if one.ties and other.ties and one.ties.score.is_tied_with(other.ties.score):
        return False
    is_unsure = one.has_one_seed or other.has_one_seed or None in (one.ties, other.ties)
    return (LUCK if is_unsure else 1) * low < high


def _tally(wins: Counter[str], tables: Sequence[Table]) -> str:
    counts = wins.most_common()
    return listed([x + f" on {counted(n, 'task')}" * bool(tables[1:]) for x, n in counts], NAMED)


def _networks(table: Table) -> list[Row]:
    return [row for row in table.rows if row.rank and row.is_learned]


def _classical(table: Table) -> list[Row]:
    return [x for x in table.rows if x.rank and x.is_reference and x.model != "persistence"]


def _is_raced(table: Table) -> bool:
    return any(map(table.clock.speedup_text, _networks(table)))


def _name(entry: Row | Standing) -> str:
    return entry.label + (" (yours)" if entry.is_yours else " (ours)" if entry.is_ours else "")


def _share(count: int, tables: Sequence[Table], kind: str) -> str:
    if not tables[1:]:
        return tables[0].task
    if count == len(tables) == 2:
        return f"both {kind}s"
    share = "any" if not count else "all" if count == len(tables) else count
    return f"{share} of the {counted(len(tables), kind)}"


def _duration(seconds: float) -> str:
    units = ("hours", 3600), ("minutes", 60), ("seconds", 1)
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), units[-1])
    return f"{figure(seconds / size, 2)} {name}"
