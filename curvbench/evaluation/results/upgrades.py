"""What earlier releases stored, as today's entries. No other module knows of their formats.

Format 1 had a run's budget class only in words, and its protocol only in the names of its metrics.
"""

import re
from dataclasses import asdict, replace
from functools import cache
from typing import Any

from curvbench.evaluation.results.budget_class import BudgetClass
from curvbench.generators.tasks import TASKS, task_recipe

LONGEST = 1000  # letters of a division
DIVISION = re.compile(
    r"(?P<own>.*?)(?:, pretrained (?P<pretrained>.*?)(?: \((?P<pretraining>.*)\))?)?"
    r"(?:, over (?P<over>\d[\d,]*) parameters)?(?P<trained>(?:, trained .*)?)",
    re.DOTALL,
)
# In this order, since the scores of one protocol may include the main metric of a later one.
PROTOCOLS = {
    "balanced_l2": "balanced",
    "unweighted_l2": "flat",
    "paper_l2": "surface",
    "field_l2": "fields",
}


def upgraded(entries: dict[str, Any]) -> dict[str, Any]:
    return _from_format_1(entries) if entries["format_version"] < 2 else entries


def _from_format_1(entries: dict[str, Any]) -> dict[str, Any]:
    found = None if entries["division"] is None else class_named(entries["division"])
    protocol = protocol_of(entries["task"], entries.get("metrics", {}))
    # The first release did not list the departures.
    added: dict[str, Any] = {"protocol": protocol, "departures": found.departures if found else {}}
    if entries.get("self_reported") is True:
        # Such predictions were ranked under whichever budget the command named, and as rollouts.
        found = BudgetClass.elsewhere(False, found)
        added["from_true_frames"] = None if _spans_steps(entries.get("samples", {})) else False
    elif (
        not found
        and entries["settings"].get("source")
        and entries.get("cost", {}).get("parameters")
    ):
        found = BudgetClass.elsewhere(False)  # A user's fitted predictor stood in every table.
    return added | entries | {"budget_class": found and asdict(found)}


def class_named(division: str) -> BudgetClass:
    if len(division) > LONGEST or not (words := DIVISION.fullmatch(division)):
        raise ValueError("its division is too long")
    budget, *departures = words["own"].split(", ")
    found = BudgetClass(
        budget,
        dict(map(_departure, departures)),
        over=int(words["over"].replace(",", "")) if words["over"] else None,
        pretrained=words["pretrained"],
        trained=tuple(words["trained"].split(", trained ")[1:]),
    )
    return replace(found, pretraining=class_named(x)) if (x := words["pretraining"]) else found


def _departure(words: str) -> tuple[str, int | bool]:
    name, _, count = words.rpartition(" ")
    name, value = (name, int(count)) if count.isdecimal() else (words, True)
    return name.replace(" ", "_"), value


def protocol_of(task: str, metrics: dict[str, Any]) -> str:
    scored = [name for main, name in PROTOCOLS.items() if metrics.get(main) is not None]
    named = [name for main, name in PROTOCOLS.items() if main in metrics and name != "surface"]
    protocol = (*scored, *named, "surface")[0]
    return "core" if protocol == "fields" and _is_core(task) else protocol


@cache
def _is_core(task: str) -> bool:
    return task in TASKS and task_recipe(task).protocol == "core"


def _spans_steps(samples: dict[str, Any]) -> bool:
    """A rollout's main metric has a term for each trajectory, and rel_l2 has one for each step."""
    return len({len(terms) for terms in samples.values()}) > 1
