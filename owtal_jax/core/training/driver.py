"""The life of a run, written once for both tasks."""

import abc
import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from etils import epath
from ml_collections import ConfigDict

from owtal_jax.core.config import own_code
from owtal_jax.core.config.recipes import Recipe
from owtal_jax.core.config.settings import flatten, listed
from owtal_jax.core.features import synthetic
from owtal_jax.core.features.corpus import Corpus
from owtal_jax.core.layers.batch import Variables
from owtal_jax.core.presentation.warnings import recorded_warnings
from owtal_jax.core.storage import files, guards
from owtal_jax.core.storage.saved_model import SavedModel
from owtal_jax.core.training import reporting, resuming
from owtal_jax.core.training.feeds import Feed
from owtal_jax.core.training.loop import fit
from owtal_jax.core.training.run import Run, claim, holds_weights
from owtal_jax.core.training.step import Stage

logger = logging.getLogger(__name__)


class Saveable(Protocol):
    def save(self, folder: files.PathLike) -> None: ...


Model = TypeVar("Model", bound=Saveable)
Results = TypeVar("Results")
Metrics = dict[str, Any]


class Task(abc.ABC, Generic[Model, Results]):
    """The parts of a run that a task supplies, in the order in which `drive` asks for them.

    Attributes:
        Settings: The task's checked config, which `Settings.of(config)` makes.
        train_corpus, test_corpus: The videos to fit on and to test on.
        schedule: The steps of each stage.
        identity: What decides the weights, besides the settings that every task has.
        resolved: For the report: the settings of the model in use, and what unset ones came to.
        notes: Sentences on any stand-ins, for whoever reads the results.
    """

    Settings: ClassVar[Any]
    demo: ClassVar[synthetic.GeneratedSet]
    train_corpus: Corpus
    test_corpus: Corpus
    schedule: Sequence[range]
    identity: Mapping[str, Any]
    resolved: Mapping[str, Any]
    notes: tuple[str, ...]

    @abc.abstractmethod
    def __init__(self, settings: Any, run: Run) -> None:
        """Reads and checks the data."""

    @abc.abstractmethod
    def stage(self, earlier: Sequence[Variables], proposals: Sequence[Any]) -> Stage:
        """What to fit after the earlier stages, given the last one's result for each video."""

    @abc.abstractmethod
    def variables(self, params: Variables, extras: Variables) -> Variables:
        """The network's variables that are kept from a stage's last state."""

    def next_proposals(self, index: int, variables: Variables, proposals: Sequence[Any]) -> Any:
        """An array for each training video, for the next stage. Only a task with several has it."""
        raise NotImplementedError

    @abc.abstractmethod
    def calibrate(self, stages: list[Variables], notes: tuple[str, ...]) -> Model: ...

    @abc.abstractmethod
    def test(self, model: Model) -> Results:
        """Predicts on the test set. Every process takes part; what follows runs in the first."""

    @abc.abstractmethod
    def score(self, results: Results, folder: epath.Path) -> Metrics:
        """Writes the predictions into the folder, and returns their metrics."""

    def baselines(self) -> dict[str, Metrics]:
        """The metrics of trivial predictors, by name."""
        return {}

    def needs_folds(self, metrics: Metrics) -> bool:
        """Whether only cross-validation could tell how good the model is."""
        return False

    @abc.abstractmethod
    def report(self, path: epath.Path, results: Results, metrics: Metrics, **page: Any) -> None:
        """Writes report.html. `page` is what run.html.jinja shows of the run."""


def drive(
    kind: type[Task[Any, Any]],
    config: ConfigDict,
    workdir: files.PathLike,
    recipe: Recipe | None = None,
) -> Metrics:
    """Opens or resumes the directory, prepares data, fits, calibrates, saves, tests and reports.

    Args:
        recipe: The command line that `config` came from, if any.
    """
    asked, folder = config, files.open_path(workdir)
    config = resuming.with_defaults(asked, _kept_defaults(folder, asked))
    settings, inputs = kind.Settings.of(config), guards.input_paths(flatten(config))
    code = own_code.checksums(config)
    with (
        recorded_warnings() as warnings,
        claim(workdir, settings.train, settings.runtime, settings.data, inputs) as run,
    ):
        # Again under the lock, and from the one process that is sure to see the directory.
        if kept := run.devices.on_lead(lambda: _kept_defaults(run.folder, asked)):
            logger.warning("This run keeps the defaults that it began with: %s.", listed(kept))
        settings = kind.Settings.of(config := resuming.with_defaults(asked, kept))
        run = dataclasses.replace(run, train=settings.train)
        settings = dataclasses.replace(settings, data=run.place_data(settings.data, kind.demo))
        task = kind(settings, run)
        notes = (synthetic.NOTE, *task.notes) if settings.data.generated else task.notes
        for note in notes:
            logger.info("Note: %s", note)
        identity = {
            "seed": settings.seed,
            "method": settings.method[0],
            "train.precision": settings.train.precision,
            "data.scale": settings.data.scale,
            **code,
            **task.identity,
        }
        shards = dict.fromkeys(c.store.folder for c in (task.train_corpus, task.test_corpus))
        tfds = [str(folder) for folder in shards if folder]
        run.begin(config, flatten(identity), task.schedule[-1].stop, tfds)

        model = task.calibrate(_fit_stages(task, run, settings.seed, warnings), notes)
        run.devices.on_lead(lambda: model.save(run.folder / "model"))
        results = task.test(model)
        spec, devices = task.train_corpus.spec, run.devices
        resolved = {"runtime.platform": devices.platform, "runtime.devices": len(devices.all)}
        resolved |= {"train.steps": task.schedule[-1].stop, **task.resolved}
        page = {
            "notes": notes,
            "warnings": warnings,
            "encoder": reporting.describe_encoder(spec),
            "settings": reporting.settings_in_force(settings, spec, resolved),
        }

        def report() -> Metrics:
            metrics = _score(task, results, run.folder)
            if task.needs_folds(metrics) and not settings.data.folds:
                videos = len(task.train_corpus) + len(task.test_corpus)
                page["sweep"] = reporting.sweep_command(asked, recipe, workdir, videos)
            path, title = run.folder / "report.html", run.folder.name
            task.report(path, results, metrics, title=title, curves=run.history.curves, **page)
            run.finish(page)
            return metrics

        return devices.on_lead(report)


def _kept_defaults(folder: epath.Path, config: ConfigDict) -> dict[str, Any]:
    record = guards.run_record(folder)
    return resuming.kept_defaults(record, config) if record and holds_weights(folder) else {}


def _fit_stages(task: Task[Any, Any], run: Run, seed: int, warnings: list[str]) -> list[Variables]:
    """Each stage's variables. An early stage's result is saved, as it outlives its checkpoints."""
    feed = Feed(task.train_corpus, run.devices, run.runtime, run.train.precision)
    trained: list[Variables] = []
    proposals: list[Any] = [None] * len(task.train_corpus)

    def train(index: int) -> Variables:
        title = "Training"
        if len(task.schedule) > 1:
            logger.info("Stage %d of %d", index + 1, len(task.schedule))
            title += f": stage {index + 1} of {len(task.schedule)}"
        stage = task.stage(trained, proposals)
        state = fit(
            stage, stage.initial_state(task.train_corpus.spec.width, seed), feed, run, title
        )
        return task.variables(state.params, stage.final_extras(state))

    def train_and_save(index: int, folder: epath.Path) -> None:
        earlier, variables = len(warnings), train(index)
        by_video = {
            str(i): p for i, p in enumerate(task.next_proposals(index, variables, proposals))
        }
        arrays = {"network": variables, "handed": by_video}  # The stored format's names.
        logged = {"curves": run.history.curves, "warnings": warnings[earlier:]}
        run.devices.on_lead(lambda: SavedModel("stage", logged, arrays).save(folder))

    for index in range(last := len(task.schedule) - 1):
        folder = run.folder / "stages" / str(index)
        if not run.devices.on_lead((folder / "model.json").exists):
            train_and_save(index, folder)
        saved = SavedModel.load(folder, "stage")
        run.history.curves = saved.description["curves"]
        warnings += saved.description.get("warnings", [])
        trained.append(saved.arrays["network"])
        proposals = [saved.arrays["handed"][str(video)] for video in range(len(proposals))]
    return [*trained, train(last)]


def _score(task: Task[Any, Any], results: Any, folder: epath.Path) -> Metrics:
    metrics, baselines = task.score(results, folder), task.baselines()
    for name, values in {"metrics": metrics, **baselines}.items():
        files.write_json(folder / f"{name}.json", values)
    return metrics | baselines
