"""A built-in network gets a new revision when a change alters what it computes or learns.

Its constructor takes `revision`, and builds every earlier one as it was. A result names the
revision among its `model_args`, unless it is the first: that keeps the identity of runs stored
before the model had a second.
"""

from collections.abc import Mapping
from typing import Any

# Those past their first. The constructors' defaults say the same, but reading them needs torch.
LATEST = {
    "meshgraphnet": 2,
    "geo-fno": 2,
    "diffusionnet": 2,
    "factformer": 2,
    "fourier-transformer": 2,
    "gnot": 2,
    "transolver": 2,
    "oformer": 2,
    "ono": 2,
    "curv-gt": 2,
    "curv-gnot": 2,
}
# Arguments that a network gained later, with the values that build it as it first was.
AS_AT_FIRST = {name: {"revision": 1} for name in LATEST} | {"gino": {"dimension": 3}}


def stored_arguments(reference: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    unsaid = AS_AT_FIRST.get(reference, {}).items()
    return {key: x for key, x in arguments.items() if (key, x) not in unsaid}


def arguments_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What builds the model of a run with these settings."""
    return {**AS_AT_FIRST.get(str(settings.get("model")), {}), **settings.get("model_args", {})}


def is_superseded(settings: Mapping[str, Any]) -> bool:
    latest = LATEST.get(str(settings.get("model")))
    return latest is not None and arguments_of(settings)["revision"] != latest
