"""How much training a run had. Only runs of one class are ranked against each other."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from curvbench.evaluation.results.types import Count

ELSEWHERE = "elsewhere"
UNKNOWN, DECLARED = "unknown", "declared"  # in place of a budget, for training done there


@dataclass(frozen=True)
class BudgetClass:
    budget: str
    departures: dict[str, Any] = field(default_factory=dict, hash=False)  # options, by name
    over: Count | None = None  # the budget's ceiling of parameters, if the model passed it
    pretrained: str | None = None  # where the weights that it fine-tuned came from
    pretraining: "BudgetClass | None" = None  # their class, unless it was this same budget
    trained: tuple[str, ...] = ()  # where its weights came from, if it scored them as they were

    @property
    def parts(self) -> list[str]:
        """The budget, and each way in which the run differs from it, in words."""
        parts = [self.budget]
        for name, value in self.departures.items():
            parts.append(name.replace("_", " ") + ("" if value is True else f" {value}"))
        if self.pretrained:
            how = f" ({self.pretraining.name})" if self.pretraining else ""
            parts.append(f"pretrained {self.pretrained}{how}")
        if self.over:
            parts.append(f"over {self.over:,} parameters")
        return parts + [f"trained {where}" for where in self.trained]

    @property
    def name(self) -> str:
        """The identity of a run on another's weights holds it, so its wording is frozen."""
        return ", ".join(self.parts)

    def without(self, option: str) -> Self:
        return replace(self, departures={k: x for k, x in self.departures.items() if k != option})

    @classmethod
    def elsewhere(cls, is_declared: bool, like: "BudgetClass | None" = None) -> Self:
        """Nobody can check such training, so it is never a budget's, whatever is declared."""
        departures = like.departures if like else {}
        return cls(DECLARED if is_declared else UNKNOWN, departures, trained=(ELSEWHERE,))
