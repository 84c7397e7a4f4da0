"""A recipe, as a dataset's attributes hold it."""

from collections.abc import Mapping
from dataclasses import asdict
from inspect import signature
from typing import Any, ClassVar, Self

from curvbench.core.errors import lookup


class StoredRecipe:
    """The base of a dataclass of options."""

    version: ClassVar[tuple[str, int]]  # the attribute that holds it, and its value

    def to_attributes(self) -> dict[str, Any]:
        return dict([self.version], **asdict(self))  # type: ignore[call-overload]

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Any]) -> Self | None:
        """None if the dataset was not made by this version of this generator."""
        options, (key, version) = dict(attributes), cls.version
        if options.pop(key, None) != version:
            return None
        for name in options:
            lookup("option", name, signature(cls).parameters)
        return cls(**options)
