"""A built-in network gets a new revision when a change alters what it computes or learns.

Its constructor takes `revision`, and builds every earlier one as it was. A result names the
revision among its `model_args`, unless it is the first: that keeps the identity of runs stored
before the model had a second.
"""

from collections.abc import Mapping
from typing import Any

# Those past their first. The constructors' defaults say the same, but reading them needs torch.
LATEST = dict.fromkeys(
    ["meshgraphnet", "geo-fno", "diffusionnet", "gnot", "transolver", "ono", "curv-gnot"], 2
)


def stored_arguments(reference: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    is_first = reference in LATEST and arguments.get("revision") == 1
    return {key: x for key, x in arguments.items() if not (is_first and key == "revision")}


def arguments_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What builds the model of a run with these settings."""
    first = {"revision": 1} if settings.get("model") in LATEST else {}
    return {**first, **settings.get("model_args", {})}


def is_superseded(settings: Mapping[str, Any]) -> bool:
    latest = LATEST.get(str(settings.get("model")))
    return latest is not None and arguments_of(settings)["revision"] != latest
