"""Training that curvbench did not do, as `--declare` states it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from curvbench.core.errors import CurvbenchError, lookup
from curvbench.core.text import pairs
from curvbench.evaluation.results.budget_class import DECLARED, ELSEWHERE, UNKNOWN, BudgetClass
from curvbench.evaluation.results.record import Result
from curvbench.evaluation.results.types import Declared

Declaration = str | Mapping[str, float]
KEYS = {"steps": "steps", "parameters": "parameters", "device-hours": "device_hours"}
FORM = "steps=N,parameters=N,device-hours=X"


def read_declaration(given: Declaration | None) -> Declared | None:
    if given is None:
        return None
    if isinstance(given, str):
        given = dict(pairs("--declare", [x.strip() for x in given.split(",") if x.strip()], FORM))  # type: ignore[arg-type]
    if not (isinstance(given, Mapping) and given):
        raise CurvbenchError(f"--declare takes {FORM}, not {given!r}.")
    amounts = {
        lookup("thing to declare", str(key).replace("_", "-"), KEYS): _number(value)
        for key, value in given.items()
    }
    try:
        return TypeAdapter(Declared).validate_python(amounts)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        kind = "a number" if key == "device_hours" else "a whole number"
        raise CurvbenchError(
            f"In --declare, {key.replace('_', '-')} must be {kind} from 0, not {amounts[key]!r}."
        ) from None


def _number(value: Any) -> Any:
    """A count may be written as 5e4."""
    if isinstance(value, str | float):
        with suppress(ValueError):
            return int(number) if (number := float(value)).is_integer() else number
    return value


def with_declaration(run: Result, declared: Declared | None) -> Result:
    if not declared:
        return run
    found, cost = run.budget_class, run.cost
    if found and found.budget == UNKNOWN:
        found = replace(found, budget=DECLARED)
    if "parameters" in declared and not cost.get("parameters"):
        cost = cost | {"parameters": declared["parameters"]}
    return replace(run, declared=declared, budget_class=found, cost=cost)


def declares_training(run: Result) -> bool:
    return any((run.declared or {}).values())


def with_unseen_training(
    run: Result, seems_trained: bool, has_read: bool, is_network: bool
) -> Result:
    """For a user's model that learnt under no budget: elsewhere, or from the samples that it read.

    To declare no steps clears a suspicion, but not what was seen here.
    """
    seems_trained &= "steps" not in (run.declared or {}) or declares_training(run)
    if not (seems_trained or has_read or declares_training(run)):
        return run
    if seems_trained or not has_read:  # The time that it took to load is not that of its training.
        known = {"training_seconds": None, "parameters": run.cost["parameters"] or None}
        run = replace(run, cost=run.cost | known)
    found = run.budget_class
    if not is_network:
        found = BudgetClass.elsewhere(bool(run.declared), found)
    elif found and not (found.trained or found.pretrained):
        found = replace(found, pretrained=ELSEWHERE)
    return replace(run, budget_class=found)
