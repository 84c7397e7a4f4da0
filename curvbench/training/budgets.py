"""How long, and how large, a network may train. No budget reads a clock, so that runs repeat."""

from dataclasses import dataclass

SMALL_RATES = (1e-3, 5e-3, 2e-2)
PAPER_RATES = (1e-3, 5e-3, 1e-2, 5e-2, 1e-1, 5e-1)
LARGE_MESH = 2500  # vertices


@dataclass(frozen=True)
class Budget:
    epochs: int
    batch_size: int
    large_mesh_batch_size: int
    parameter_ceiling: int | None
    default_rate: float
    searched_rates: tuple[float, ...]
    # Where a protocol counts steps: how many, and how often they are validated.
    steps: int
    validations: int

    def batch_size_on(self, vertices: int) -> int:
        return self.large_mesh_batch_size if vertices >= LARGE_MESH else self.batch_size

    def length(self, counts_steps: bool) -> dict[str, int]:
        """As the option that would override it."""
        return {"train_steps": self.steps} if counts_steps else {"epochs": self.epochs}


BUDGETS = {
    "smoke": Budget(1, 8, 8, None, 5e-3, SMALL_RATES, steps=5, validations=1),
    "cpu": Budget(30, 8, 8, 100_000, 5e-3, SMALL_RATES, steps=2000, validations=5),
    "paper": Budget(300, 20, 10, None, 1e-3, PAPER_RATES, steps=50_000, validations=25),
}
