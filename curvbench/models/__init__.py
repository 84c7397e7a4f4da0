"""Finds a model by its name or its code, and says what it is and what it needs."""

ENTRY_POINT_GROUP = "curvbench.models"  # under which other packages name theirs
