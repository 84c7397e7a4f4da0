"""`curvbench verify` on results: is each one whole, ranked where it belongs, and true?"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from curvbench.core.entry_points import seed_globals
from curvbench.core.errors import CurvbenchError
from curvbench.core.progress import progress
from curvbench.datasets.protocols import PROTOCOLS
from curvbench.datasets.reader import Dataset
from curvbench.evaluation.declaring import KEYS, declares_training
from curvbench.evaluation.report import Check, Report
from curvbench.evaluation.results.budget_class import DECLARED, ELSEWHERE, UNKNOWN, BudgetClass
from curvbench.evaluation.results.lookup import OwnCode
from curvbench.evaluation.results.pictures import Scene
from curvbench.evaluation.results.record import Result
from curvbench.evaluation.saved import ROUND_OFF, SavedRun, is_same_score
from curvbench.generators.opening import open_data
from curvbench.generators.tasks import TASKS, task_recipe
from curvbench.models.registry import registered_models
from curvbench.scoring.predictions import load_predictions
from curvbench.scoring.recording import is_rollout, require_rolled_out
from curvbench.scoring.scores import Scores, score_forecast, score_truth
from curvbench.scoring.stepping import looked_up, stepped
from curvbench.training.budgets import BUDGETS
from curvbench.training.predictors import checked

TOLERANCE = 0.01  # of a score
TRUTH_TOLERANCE = 1e-3  # of a norm: simulated truth differs a little between processors
NAMED = 3  # files, of those that share a finding which is no failure

Finding = tuple[str, str]  # a status, and its cause
FINE: Finding = "ok", ""


@dataclass
class Audit:
    path: Path
    run: Result
    code: OwnCode
    open_data: Callable[[str | None, Path | None, bool], Dataset]
    truth: Callable[[Dataset, str], Scores]

    def outcome(self) -> Finding:
        if self.run.status == "failed":
            return "failed", "the run crashed, which says nothing of its model. Run it again"
        return FINE

    def scores(self) -> Finding:
        run = self.run
        if not run.follows_from_samples:
            return "failed", "its scores do not follow from its samples"
        if bare := [k for k, x in run.metrics.items() if x is not None and k not in run.samples]:
            return "failed", f"it has no samples for {bare[0]}"
        return FINE

    def name(self) -> Finding:
        if self.path.stem != self.run.stem:
            return "failed", (
                f"its model, data, seed and settings give the name {self.run.stem}.json, so it "
                "was edited or renamed"
            )
        return FINE

    def task(self) -> Finding:
        run = self.run
        if run.task not in TASKS:
            return "not checked", "the data are not a named task"
        if run.fingerprint != task_recipe(run.task).fingerprint:
            return "failed", f"its data are not those of the task {run.task}"
        if run.status == "ok" and run.protocol != task_recipe(run.task).protocol:
            return "failed", f"it is not scored by the protocol of {run.task}"
        return FINE

    def budget(self) -> Finding:
        run, settings = self.run, self.run.settings
        if (budget := BUDGETS.get(run.budget)) is None:
            return "failed", f"there is no budget {run.budget!r}"
        if run.self_reported != ("model" not in settings):
            return "failed", "its self_reported does not fit its settings, so it was edited"
        said, ceiling = run.budget_class or BudgetClass(""), budget.parameter_ceiling or math.inf
        is_trained_here, place = "epochs" in settings, repr(run.division or "every budget")
        is_outside = run.self_reported or settings.get("trained") == ELSEWHERE
        is_marked = said.budget in (UNKNOWN, DECLARED) or (is_trained_here and said.pretrained)
        if (is_outside or declares_training(run)) and not is_marked:
            return "failed", f"it is ranked under {place}, but was trained elsewhere"
        if not is_trained_here:
            if said == BudgetClass(said.budget) and said.budget in BUDGETS:
                return "failed", f"it is ranked under {place}, but had no such training"
            return FINE
        usual = {"epochs": [None, budget.epochs], "train_steps": [None, budget.steps]}
        usual |= {
            "batch_size": [None, budget.batch_size, budget.large_mesh_batch_size],
            "literature": [None],
            "train_size": [None],
        }
        if run.task in TASKS:  # Each has one of the two lengths.
            counts_steps = PROTOCOLS[task_recipe(run.task).protocol].counts_steps
            usual["epochs" if counts_steps else "train_steps"] = [None]
        hidden = [
            f"{name}={settings[name]}"
            for name, allowed in usual.items()
            if settings.get(name) not in allowed and said.departures.get(name) != settings[name]
        ]
        if (parameters := run.cost.get("parameters") or 0) > ceiling and not said.over:
            hidden.append(f"{parameters:,} parameters")
        if said.budget != run.budget or hidden:
            had = ", ".join(hidden or [run.budget])
            return "failed", f"it is ranked under {place}, but had {had}"
        return FINE

    def training(self) -> Finding:
        run = self.run
        lacking = [flag for flag, key in KEYS.items() if key not in (run.declared or {})]
        if run.budget_class and run.budget_class.budget in (UNKNOWN, DECLARED) and lacking:
            return (
                "warning",
                f"the training is not stated in full: --declare its {', '.join(lacking)}",
            )
        return FINE

    def files(self) -> Finding:
        if self.run.predictions and not self._predictions.is_file():
            return "failed", f"its predictions are missing. Put {self._predictions.name} beside it"
        return FINE

    def picture(self) -> Finding:
        run = self.run
        if run.picture and Scene.load(self.path.parent, run.fingerprint) is None:
            return "warning", "the folder scenes/ lacks the surface, so no error can be drawn"
        return FINE

    def references(self) -> Finding:
        """Beside each error stands the norm that it is relative to, which no model can change."""
        if self.dataset is None:
            return "not checked", "the dataset is not at hand"
        metric = self.dataset.header.rules.main
        for name, terms in self.truth(self.dataset, self.run.split).terms.items():
            if name not in self.run.samples and name != metric:
                continue
            stored, true = np.reshape(self.run.samples.get(name, []), (-1, 2))[:, 1], terms[:, 1]
            if len(stored) != len(true):
                return "failed", f"it has {len(stored)} test samples in {name}, not {len(true)}"
            if not np.allclose(stored, true, TRUTH_TOLERANCE, ROUND_OFF * true.mean()):
                return "failed", f"its {name} is not relative to this dataset's test split"
        return FINE

    def reproduction(self) -> Finding:
        """By the run's predictions, and by its model, whichever are at hand."""
        lack = self._lack_of_model()
        if lack and not self._predictions.is_file():
            return "not checked", lack
        if self.dataset is None:
            return "not checked", "the dataset is not at hand"
        run, samples = self.run, self.dataset.samples(self.run.split)
        forecasts = {}
        if self._predictions.is_file():
            forecast = looked_up(load_predictions(self._predictions, samples))
            if is_rollout(self.dataset) and not run.from_true_frames:
                require_rolled_out(forecast, samples)
            forecasts["its predictions now score"] = forecast
        if not lack:
            predictor = self._saved.rebuilt(self.dataset, "auto")
            forecasts["its model now scores"] = stepped(checked(run.model, predictor))
        for subject, forecast in forecasts.items():
            seed_globals(run.seed)
            again = score_forecast(forecast, samples, run.settings.get("batch_size"))
            for name, now in again.as_dict().items():
                then = run.metrics.get(name)
                if now is None or then is None:
                    continue
                if not is_same_score(name, now, then, TOLERANCE):
                    return "failed", f"{subject} {now:.4g} in {name}, and not {then:.4g}"
        return FINE

    def _lack_of_model(self) -> str | None:
        run = self.run
        if run.self_reported:
            return (
                "the predictions are not beside the result: evaluate them again, which saves them"
            )
        if self.code.of(run) is None and run.settings.get("model") not in registered_models():
            return (
                "a user's code runs only if --model names it, and no predictions stand in for it. "
                "`curvbench evaluate --from RUN --model CODE --keep-predictions` adds them"
            )
        if (run.weights or self._saved.model.is_network) and not self._saved.weights.is_file():
            return "the weights are not beside the result"
        return None

    @property
    def _predictions(self) -> Path:
        return self.path.parent / Path(self.run.predictions or "").name

    @cached_property
    def _saved(self) -> SavedRun:
        return SavedRun.open(self.path, self.code.of(self.run))

    @cached_property
    def dataset(self) -> Dataset | None:
        run, with_test = self.run, self.run.split == "test"
        with suppress(CurvbenchError, ValueError):  # A path may hold any letters.
            if run.task in TASKS:
                dataset = self.open_data(run.task, None, with_test)
            else:
                dataset = self.open_data(
                    None, (self.path.parent / (run.data or "")).resolve(), with_test
                )
            return dataset if dataset.header.fingerprint == run.fingerprint else None
        return None


Checks = dict[str, tuple[Callable[[Audit], Finding], str]]  # and what it says of those that pass
OF_THE_RECORD: Checks = {
    "outcome": (Audit.outcome, "ran to the end"),
    "scores": (Audit.scores, "follow from the stored samples"),
    "identity": (Audit.name, "have the file name that their settings give"),
    "task": (Audit.task, "are on a named task's data"),
    "budget": (Audit.budget, "are ranked under the budget that they had"),
    "training": (Audit.training, "had a budget, or declare their training"),
    "files": (Audit.files, "lack no file of predictions"),
    "pictures": (Audit.picture, "have their surface"),
}
WITH_THE_DATA: Checks = {
    "truth": (Audit.references, "are relative to the whole test split"),
    "reproduction": (Audit.reproduction, f"score the same again, to {TOLERANCE:.0%}"),
}


def verify_results(folder: Path, files: list[Path], code: OwnCode, quick: bool) -> Report:
    checks = OF_THE_RECORD | ({} if quick else WITH_THE_DATA)
    audit_of = partial(Audit, code=code, open_data=cache(open_data), truth=cache(_truth))
    found: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    with progress("Verifying", len(files)) as advance:
        for file in files:
            for check, (status, cause) in _findings(file, checks, audit_of):
                found[check, status, cause].append(str(file.relative_to(folder)))
            advance()
    # A run without a score has nothing to reproduce, so each check has its own total.
    due = Counter(check for (check, _, _), names in found.items() for _ in names)
    passing = {"format": "can be read"} | {name: text for name, (_, text) in checks.items()}
    report = [
        line
        for name in passing
        for (check, status, cause), names in found.items()
        if check == name
        for line in _lines(name, status, cause or passing[name], names, due[name])
    ]
    report += [Check.skipped(name, "--quick leaves it out") for name in WITH_THE_DATA if quick]
    return Report(report)


def _findings(
    file: Path, checks: Checks, audit_of: Callable[[Path, Result], Audit]
) -> Iterator[tuple[str, Finding]]:
    try:
        run = Result.load(file)
    except CurvbenchError as error:
        yield "format", ("failed", str(error).replace(str(file), "it").rstrip("."))
        return
    yield "format", FINE
    audit = audit_of(file, run)
    for name, (check, _) in checks.items():
        if run.status != "ok" and name in WITH_THE_DATA:
            continue
        try:
            yield name, check(audit)
        except CurvbenchError as error:
            yield name, ("failed", str(error).rstrip("."))


def _truth(dataset: Dataset, split: str) -> Scores:
    return score_truth(dataset.samples(split))


def _lines(name: str, status: str, cause: str, files: list[str], total: int) -> list[Check]:
    if status == "failed":
        return [Check(name, False, f"{file}: {cause}") for file in files]
    if status == "ok":
        return [Check(name, True, f"{len(files)} of {total} {cause}")]
    some = ", ".join(files[:NAMED]) + f" and {len(files) - NAMED} more" * (len(files) > NAMED)
    return [Check(name, True, f"{cause}, for {some}", status)]
