"""One run of a sweep: what is left of it to do, and doing that on any worker."""

from contextlib import chdir, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from safetensors import SafetensorError, safe_open
from threadpoolctl import threadpool_limits

from curvbench.core.entry_points import isolated
from curvbench.core.errors import CurvbenchError
from curvbench.evaluation.entries import ModelEntry, SavedEntry
from curvbench.evaluation.evaluate import carry_out
from curvbench.evaluation.results import folder
from curvbench.evaluation.results.record import Result
from curvbench.evaluation.saved import SavedRun
from curvbench.generators.tasks import task_or_dataset
from curvbench.models.registry import ModelLike, find_model
from curvbench.training.options import Options


@dataclass(frozen=True)
class Job:
    blank: Result
    data: str  # a task's name, or a dataset's path
    options: Options
    probes: list[str]
    model: ModelLike

    @property
    def code(self) -> tuple[str, str | None]:
        return self.blank.settings["model"], self.blank.settings["source"]

    def saved(self, out: Path) -> Result | None:
        """Its result, if it has one that need not be made again."""
        result = folder.earlier(self.blank, out)
        if result is None or result.status == "failed":
            return None
        if result.status != "ok" or not result.history:
            return result
        # A network's weights may be deleted or damaged, which matters once a probe needs them.
        is_whole = result.weights and (
            not self.missing_probes(result) or _is_readable(out / result.weights)
        )
        return result if is_whole else None

    def checkpoints(self, out: Path) -> Path:
        """A folder that exists from the job's start until it succeeds."""
        return folder.checkpoints_of(self.blank, out)

    def missing_probes(self, result: Result) -> list[str]:
        done = [name for name, report in result.probes.items() if report["status"] != "failed"]
        return [name for name in self.probes if name not in done and result.status == "ok"]

    def finished(self, out: Path) -> Result | None:
        result = self.saved(out)
        return result if result and not self.missing_probes(result) else None


def _is_readable(weights: Path) -> bool:
    with suppress(OSError, SafetensorError), safe_open(weights, "numpy"):
        return True
    return False


def run_job(out: Path, home: Path, threads: int | None, job: Job) -> Result:
    try:
        # A cluster's workers start elsewhere, and paths may be relative.
        with chdir(home), isolated(), folder.claimed(job.blank, out):
            job.checkpoints(out).mkdir(parents=True, exist_ok=True)
            return _evaluate(job, out, threads)
    except Exception as error:
        return record_failure(
            out, str(error) if isinstance(error, CurvbenchError) else repr(error), job
        )


def _evaluate(job: Job, out: Path, threads: int | None) -> Result:
    blank, model = job.blank, find_model(job.model)
    if model.source_digest != blank.settings["source"]:
        raise CurvbenchError("Its code was edited during the sweep, which makes it another model.")
    with threadpool_limits(threads):
        dataset = task_or_dataset(job.data, with_test=blank.split == "test")
        if dataset.header.fingerprint != blank.fingerprint:
            raise CurvbenchError("Its dataset was replaced during the sweep.")
        if result := job.saved(out):
            if not (probes := job.missing_probes(result)):  # Another sweep has just made it.
                return result
            saved = SavedEntry(SavedRun(Path(str(result.file)), result, model), job.options, model)
            return carry_out(saved, result, dataset, probes, out, None)
        entry = ModelEntry(model, job.options)
        return carry_out(entry, blank, dataset, job.probes, out, job.checkpoints(out))


def record_failure(out: Path, cause: str, job: Job) -> Result:
    result = replace(job.blank, status="failed", message=cause)
    earlier = folder.earlier(job.blank, out)
    if earlier is None or earlier.status == "failed":  # Scores are not lost to a later failure.
        with suppress(CurvbenchError):  # The cause may be a full disk.
            folder.save(result, out, {})
    return result
