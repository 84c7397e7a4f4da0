"""`curvbench.load`: a finished run as a function from arrays to arrays."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from curvbench.baselines.classical.fem import FEM, SECOND_ORDER
from curvbench.baselines.classical.meshfree import Meshfree
from curvbench.baselines.predictor import Predictor
from curvbench.core import limits
from curvbench.core.arrays import Floats
from curvbench.core.doors import door, seed_globals
from curvbench.core.errors import CurvbenchError, NotApplicable, heed, warn
from curvbench.core.progress import progress
from curvbench.datasets.formats.base import Chunking
from curvbench.datasets.samples import Samples
from curvbench.datasets.shapes import Domain, Shapes
from curvbench.evaluation.needs import require_applicable
from curvbench.evaluation.registry import Given
from curvbench.evaluation.saved import Run, SavedRun
from curvbench.evaluation.scoring.stepping import roll_out
from curvbench.evaluation.surrogate.experience import Experience
from curvbench.evaluation.surrogate.places import Place, home_of, is_same_mesh, place_of
from curvbench.evaluation.surrogate.values import fields_from, given_frames
from curvbench.evaluation.training.fitting import checked_prediction
from curvbench.evaluation.training.subsets import with_train_size
from curvbench.generators.tasks import Data
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes.language.formula import TIME

if TYPE_CHECKING:
    import xarray
    from torch import nn

SUSPICIOUS_GROWTH = 100
# What a solver chose for one step on its own mesh may be far off over many.
FOR_MANY_STEPS: dict[type, dict[str, Any]] = {FEM: SECOND_ORDER, Meshfree: {"theta": 0.0}}


def load(
    run: Run, *, model: Given | None = None, data: Data | None = None, device: str = "auto"
) -> "Surrogate":
    """Load the model of a saved run, so as to apply it to inputs of your own.

    The model must first reproduce its stored score, so the run's dataset must still exist.

    Args:
        run: A `Result`, its .json file, a folder that holds just one, or "published:MODEL/TASK"
            for weights that ship with curvbench.
        model: The model's code if it is your own, or its name to choose among a folder's runs.
        data: The run's dataset, if it has moved.
        device: "cpu", "cuda", or "auto" to take a GPU if there is one.

    Returns:
        A `Surrogate`.
    """
    surrogate = Surrogate(SavedRun.open(run, model), data, device)
    surrogate.predictor  # noqa: B018 (A run that cannot be loaded says so now.)
    return surrogate


class Surrogate:
    """A trained model that works in physical units. `curvbench.load` returns one.

    Attributes:
        inputs: The names of the fields that `rollout` takes.
        targets: The names of the fields that it predicts.
        dt: The time step, or None for a steady problem.
        result: The run's `Result`.
        dataset: The `Dataset` that the model was fitted on.
    """

    def __init__(self, saved: SavedRun, data: Data | None, device: str) -> None:
        self.result, self.dataset = saved.result, saved.dataset(data=data)
        header = self.dataset.header
        self.inputs, self.targets, self.dt = list(header.inputs), list(header.targets), header.dt
        self._saved, self._device = saved, device
        self._latest: Domain | None = None
        trained_on = with_train_size(self.dataset, self.result.settings.get("train_size"))
        self._experience = Experience(trained_on)

    def __repr__(self) -> str:
        takes, gives = ", ".join(self.inputs) or "the shape", ", ".join(self.targets)
        return f"<Surrogate: {self.result.model} on {self.result.task}, from {takes} to {gives}>"

    @cached_property
    def predictor(self) -> Predictor:
        return self._saved.predictor(self.dataset, self._device)

    @property
    def network(self) -> "nn.Module | None":
        """The trained module, in the scaled units of `TorchDataset`. None for a classical model."""
        return self.predictor.network if self._saved.model.is_network else None  # type: ignore[attr-defined]

    @property
    def mesh(self) -> Mesh:
        """The `Mesh` that the model was fitted on, if there was only one."""
        return self._home.domain.copy().mesh

    @door
    def rollout(
        self,
        steps: int | None = None,
        mesh: Any = None,
        *,
        remesh: int | None = None,
        dirichlet: Any = None,
        **fields: Any,
    ) -> "xarray.Dataset":
        """Predict one trajectory, or one steady solution. See docs/surrogates.md.

        Args:
            steps: The number of time steps. The default is that of the training trajectories, and
                a steady model takes none.
            mesh: Another shape, as a `Mesh`, a pair of vertices and faces, a trajectory or a mesh
                file. With a file, the fields and the results are on the file's points.
            remesh: Resample the mesh file to about this many vertices.
            dirichlet (vertex,): Which vertices have prescribed values: an array of booleans,
                "rims", "none", or a region such as "z < 0.1".
            **fields ([time,] vertex[, xyz]): Each of `inputs`, as an array, a number, a formula
                or a file.

        Returns:
            An `xarray.Dataset`, laid out as `Dataset.trajectory` does, with the mesh, the inputs
            and the targets. The frames that were given come first, so 10 steps make 11 frames, or
            12 for a wave.
        """
        times = self.times(steps)
        is_home = mesh is None and remesh is None
        place = self._home if is_home else place_of(self.dataset, mesh, remesh=remesh)
        place = place.holding(dirichlet, self.dataset)
        one_of_many = len(times) > self._window + 1
        place, values, times = self.solve(place, times, fields, one_of_many=one_of_many)
        return place.as_xarray(values, self.dataset.fields, times)

    def times(self, steps: int | None) -> Floats:
        """Of the frames that are given, and of those that are predicted."""
        stored = self.dataset.times
        if not self._window:
            if steps not in (None, len(stored)):
                raise CurvbenchError(
                    "This run solves a steady problem, so it has no steps to take."
                )
            return stored
        assert self.dt is not None
        steps = len(stored) - self._window if steps is None else steps
        limits.require_count("--steps", steps, 1, limits.MAX_STEPS)
        return self.dt * np.arange(self._window + steps)

    def solve(
        self, place: Place, times: Floats, given: Mapping[str, Any], *, one_of_many: bool
    ) -> tuple[Place, dict[str, Floats], Floats]:
        """The place with any vertices that it fixed, every field there, and the frames' times."""
        self._require_suited(place.domain)
        heed(self._experience.doubts_of_size(place.domain))  # It may explain a refusal below.
        limits.require_trajectory(len(times), place.domain.mesh.vertex_count)
        if self.dataset.problem.posed:
            from curvbench.evaluation.surrogate.posed import posed_frames  # slow to import

            place, frames, times = posed_frames(self.dataset, given, place, times)
        else:
            frames = given_frames(self.dataset, given, place, times)
        values = fields_from(frames, self.dataset, len(times))
        is_solver = getattr(self._saved.model.cls, "solves_posed", False)
        knows_time = is_solver and self.dataset.header.posed
        learnt = {name: x for name, x in values.items() if not (knows_time and name == TIME)}
        heed(self._experience.doubts(learnt, place.domain))
        usual = self._experience.largest_target(values)
        as_scored = self.dataset.header.rules.is_unit_free or not one_of_many
        self._step(self.predictor if as_scored else self._for_many_steps, place.domain, values)
        if (
            largest := max(np.abs(values[n]).max() for n in self.targets)
        ) > SUSPICIOUS_GROWTH * usual:
            warn(
                f"The state grew {largest / usual:.2g}-fold. Unless the source explains that, it "
                "has diverged."
            )
        return place, values, times

    @property
    def _window(self) -> int:
        return self.dataset.header.window

    @cached_property
    def _home(self) -> Place:
        count = len(self.dataset.domains)
        meshes = (domain.mesh for domain in self.dataset.domains)  # Fixed regions may vary on one.
        if not all(is_same_mesh(mesh, self.dataset.domains[0].mesh) for mesh in meshes):
            raise CurvbenchError(
                f"This model was fitted on {count:,} shapes. Say which mesh to predict on."
            )
        return home_of(self.dataset)

    def _as_prepared(self, domain: Domain) -> Domain:
        """Models keep what they derive from a shape, such as its eigenbasis, by the object."""
        latest = self._latest
        if not (latest and latest.fingerprint == domain.fingerprint and latest.part is domain.part):
            self._latest = domain
        return self._latest or domain

    @cached_property
    def _for_many_steps(self) -> Predictor:
        if not (scheme := FOR_MANY_STEPS.get(self._saved.model.cls)):
            return self.predictor
        chosen = self.result.chosen | scheme | self.result.settings["model_args"]
        other = replace(self._saved, result=replace(self.result, chosen=chosen))
        return other.rebuilt(self.dataset, self._device)

    def _require_suited(self, domain: Domain) -> None:
        model, problem = self._saved.model, self.dataset.problem
        is_new = not is_same_mesh(domain.mesh, problem.domains[0].mesh)
        if "fixed-mesh" in model.needs and is_new:
            raise NotApplicable(f"{model.name} is tied to the mesh that it was fitted on.")
        require_applicable(model, replace(problem, domains=Shapes.of(domain)))
        if problem.physics and is_new:
            heed(problem.physics.flaws_of(domain.mesh))

    def _step(self, predictor: Predictor, domain: Domain, values: dict[str, Floats]) -> None:
        """Fill in the targets' later frames, from the very samples that scoring would make."""
        header, kinds = self.dataset.header, self.dataset.fields
        frames = {name: x if kinds[name].moves else x[None] for name, x in values.items()}
        count, only = len(frames[self.targets[0]]), np.zeros(1, int)
        samples = Samples(
            header=header,
            fields={name: kinds[name] for name in values},
            domains=Shapes.of(self._as_prepared(domain)),
            trajectories=only,
            shape_index=only,
            windows=count - self._window,
            chunking=Chunking(only, count, 1),
            read=lambda name, rows, span: [values[name]],
        )
        predict = partial(checked_prediction, self._saved.model.name, predictor)
        steps = (batch.inputs for batch in samples.sequence(only))
        placed = samples.batch(0).inputs.placed
        seed_globals(self.result.seed)
        states = roll_out(predict, steps) if self._window else (x.impose(predict(x)) for x in steps)
        with progress("Predicting", samples.windows) as advance:
            for step, state in enumerate(states):
                if not np.abs(state).max() < np.finfo(np.float32).max:
                    advice = " Ask for fewer --steps, or train it with --noise." * bool(step)
                    raise CurvbenchError(
                        f"{self.result.model} diverged at step {step + 1}.{advice}"
                    )
                for name, own in placed(state).items():
                    frames[name][self._window + step] = own.reshape(frames[name].shape[1:])
                advance()
