"""What `curvbench verify` reports."""

from dataclasses import dataclass, field

from curvbench.core.errors import Diagnostic


@dataclass(frozen=True)
class Check:
    """The outcome of one check.

    Attributes:
        name: What was checked.
        ok: False only if the check failed.
        detail: What was found, in words.
        status: One of "ok", "failed", "warning" and "not checked". By default it follows `ok`.
    """

    name: str
    ok: bool
    detail: str
    status: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "status", self.status or ("ok" if self.ok else "failed"))

    @classmethod
    def skipped(cls, name: str, why: str) -> "Check":
        return cls(name, True, why, "not checked")

    @classmethod
    def of(cls, name: str, diagnostic: Diagnostic) -> "Check":
        status = "failed" if diagnostic.is_fatal else "warning"
        return cls(name, not diagnostic.is_fatal, diagnostic.message.rstrip("."), status)


@dataclass(frozen=True)
class Report:
    """What `curvbench.verify` found.

    Attributes:
        checks: A list with a `Check` for each thing that was looked at.
        scores: For a dataset, the scores of some simple methods on its validation split, by name.
        metric: The name of the metric that `scores` are in.
    """

    checks: list[Check]
    scores: dict[str, float] = field(default_factory=dict)
    metric: str = "paper_l2"

    @property
    def ok(self) -> bool:
        """Whether no check failed."""
        return all(check.ok for check in self.checks)
