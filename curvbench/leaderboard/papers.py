"""The papers' own figures, as printed. They come from other data, and are never ranked."""

import json
from dataclasses import dataclass
from importlib import resources

WARNING = (
    "These figures are quoted from the papers. They come from other data and other budgets, "
    "and cannot be compared with curvbench's scores."
)


@dataclass(frozen=True)
class PaperTable:
    title: str
    citation: str
    note: str
    tasks: list[str]  # by the name of curvbench's counterpart, or else by the paper's
    norms: list[str]  # the columns of each task
    rows: list[list[str]]  # a model, as the paper spells it, and its figures

    def concerns(self, task: str) -> bool:
        name = task.partition("@")[0]  # without the fingerprint of data that are no named task
        own = {spelling.lower().replace("–", "-") for spelling in self.tasks}
        return name in own or name.partition("/")[2] in own


def paper_tables() -> list[PaperTable]:
    text = (resources.files(__package__) / "papers.json").read_text("utf-8")
    return [PaperTable(**entries) for entries in json.loads(text)]
