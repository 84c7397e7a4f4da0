"""What earlier releases stored, in today's terms."""

from collections.abc import Mapping
from typing import Any

POSED = "posed_generator_version"


def upgraded(recipe: Mapping[str, Any]) -> Mapping[str, Any]:
    """The same problem. Its first generator had another solver, and other levels."""
    if recipe.get(POSED) != 1:
        return recipe
    initial = [] if recipe["initial"] is None else [recipe["initial"]]
    return {**recipe, POSED: 2, "initial": initial, "refinements": None}
