"""The types of a result's parts, by which pydantic checks a file.

A part that users index as a dictionary stays one, in its own order, and may have further keys.
"""

import base64
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StrictBool, StrictStr, TypeAdapter
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

Status = Literal["ok", "diverged", "not-applicable", "failed"]
Finite = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Real = Annotated[Finite, Field(ge=0)]
Count = Annotated[int, Field(strict=True, ge=0, lt=2**63)]
Amount = Annotated[Count | Real, Field(union_mode="left_to_right")]  # A count stays whole.
Terms = Annotated[
    list[Annotated[list[Real], Field(min_length=2, max_length=2)]], Field(min_length=1)
]
Flag = StrictBool


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it holds a control character")
    return text


def _base64(text: str) -> str:
    if not base64.b64decode(text, validate=True):
        raise ValueError("it is empty")
    return text


Name = Annotated[str, AfterValidator(_printable)]


def shaped_like(kind: Any) -> AfterValidator:
    """Checks a value against `kind`, and leaves it as it is."""
    adapter = TypeAdapter(kind)
    return AfterValidator(lambda given: (adapter.validate_python(given), given)[1])


class _Settings(TypedDict, total=False):
    model: StrictStr
    model_args: dict[str, Any]
    tuples: list[str]
    batch_size: Annotated[Count, Field(gt=0)] | None
    train_size: Annotated[Count, Field(gt=0)] | None


class _Picture(TypedDict):
    peak: Annotated[Real, Field(lt=1e300)]
    levels: Annotated[str, AfterValidator(_base64)]


class _Hardware(TypedDict, total=False):
    processor: str
    device: str
    cores: Count | None
    threads: Count | None
    torch_settings: dict[str, str | bool | int]


class Declared(TypedDict, total=False):
    steps: Count
    parameters: Count
    device_hours: Real


Settings = Annotated[dict[str, Any], shaped_like(_Settings)]
Picture = Annotated[dict[str, Any], shaped_like(_Picture)]
Hardware = Annotated[dict[str, Any], shaped_like(_Hardware)]
