"""A whole run: train or resume, calibrate, save the model, predict the test set and report."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from owtal_jax.core.config.settings import flatten
from owtal_jax.core.layers.batch import Variables
from owtal_jax.core.storage import files, saved_model
from owtal_jax.core.training.feeds import Feed
from owtal_jax.core.training.loop import fit
from owtal_jax.core.training.run import Run, claim
from owtal_jax.core.training.step import Stage, example_batch
from owtal_jax.localization import demo, metrics
from owtal_jax.localization.config import Settings
from owtal_jax.localization.data import Dataset, Split, load_dataset
from owtal_jax.localization.decoding.suppression import shortlist
from owtal_jax.localization.model import Model, Stages, build_method
from owtal_jax.localization.models.base import Analysis, Method, TrainingSet
from owtal_jax.localization.models.network import Network
from owtal_jax.localization.predictions_file import write_predictions
from owtal_jax.localization.reporting.grouping import Member, group_alike
from owtal_jax.localization.reporting.report import write_report
from owtal_jax.localization.types import Detections, Predictions

_ROWS_PER_DEVICE = 1024


def train_and_evaluate(config: ConfigDict, workdir: files.PathLike) -> dict[str, Any]:
    """Runs a recipe in `workdir`, resuming if it was begun there, and returns its metrics.

    Raises:
        InputError: If the config or its files have a mistake, or the directory holds another run.
    """
    settings = Settings.of(config)
    with claim(workdir, settings.train, settings.runtime, settings.data) as run:
        settings = dataclasses.replace(settings, data=run.place_data(settings.data, demo.SET))
        dataset = load_dataset(settings)
        method = build_method(settings.backbone, settings.method, dataset.shape)
        head = method.initial_state(settings.language, settings.data.unknown)
        notes = run.announce(settings.data, head.notes)
        stages = schedule(settings, method, len(dataset.train.videos))
        identity = _identity(settings, method, stages) | dataset.identity()
        run.begin(flatten(config), identity, stages[-1].stop, head.arrays)

        cascade = Stages(method, run.devices, _ROWS_PER_DEVICE)
        trained = Trainer(settings, dataset, method, head.arrays, run, cascade).train()
        analyses, held_out = (
            cascade(split.corpus.lengths, split.corpus.read, calibrating=True)
            for split in (dataset.train, dataset.held_out)
        )
        labels, held_out_labels = (
            split.labels(dataset.classes) for split in (dataset.train, dataset.held_out)
        )
        model = Model(
            names={"backbone": settings.backbone[0], "method": settings.method[0]},
            method=method,
            features=dataset.train.corpus.spec,
            stages=trained,
            calibration=method.calibrate(analyses, labels, held_out, held_out_labels),
            closed_set=settings.evaluation.closed_set,
            notes=notes,
        )
        run.devices.on_lead(lambda: model.save(run.folder / "model"))
        analyses = cascade(dataset.test.corpus.lengths, dataset.test.corpus.read)
        return run.devices.on_lead(lambda: _report(run, config, model, dataset, analyses))


def _identity(settings: Settings, method: Method, stages: list[range]) -> dict[str, Any]:
    identity = {
        "seed": settings.seed,
        "backbone": settings.backbone[0],
        "method": settings.method[0],
        "train.batch_size": batch_size(settings, method),
        "train.precision": settings.train.precision,
        "data.scale": settings.data.scale,
        "data.streams": settings.data.streams,
        "the stage boundaries, which train.steps sets,": [stage.start for stage in stages],
    }
    for part in (method.backbone, method):
        identity[part.section] = dataclasses.asdict(part.options)
    return flatten(identity)


def _predict_test_set(
    model: Model, analyses: Sequence[Analysis], dataset: Dataset, settings: Settings
) -> Predictions:
    test = dataset.test
    videos = {
        video.id: model.decode(analysis, timebase)
        for video, analysis, timebase in zip(test.videos, analyses, test.timebases(), strict=True)
    }
    scoring = dataclasses.asdict(settings.scoring())
    scoring |= {
        "subsets": settings.data.test_subsets,
        "skipped": dataset.skipped_tests,
        "exclude": settings.evaluation.exclude,
    }
    return Predictions(model.classes, videos, model.threshold, model.features.stride_s, scoring)


def _unknown_groups(
    model: Model, analyses: Sequence[Analysis], test: Split, shown: Mapping[str, Detections]
) -> list[list[Member]]:
    members: list[Member] = []
    looks: list[np.ndarray] = []
    for video, analysis, timebase in zip(test.videos, analyses, test.timebases(), strict=True):
        found = shown[video.id][shown[video.id].label == len(model.classes)]
        rows = found.bounds / timebase.stride_s
        if (described := model.method.describe(analysis, rows, model.calibration)) is not None:
            looks.extend(described)
            table = np.column_stack([found.bounds, found.score]).tolist()
            members += [(video.id, start, end, score) for start, end, score in table]
    return group_alike(members, np.array(looks))


def _report(
    run: Run, config: ConfigDict, model: Model, dataset: Dataset, analyses: Sequence[Analysis]
) -> dict[str, Any]:
    settings, videos = Settings.of(config), dataset.test.videos
    predictions = _predict_test_set(model, analyses, dataset, settings)
    shown = {name: shortlist(video.detections) for name, video in predictions.videos.items()}
    write_predictions(run.folder / "predictions.json", predictions)
    scores = metrics.score(predictions, videos, settings.scoring()) if videos else {}
    files.write_json(run.folder / "metrics.json", scores)
    write_report(
        run.folder / "report.html",
        title=run.folder.name,
        notes=model.notes,
        settings=flatten(config),
        tables=metrics.summary_tables(scores) if scores else [],
        curves=run.history.curves,
        predictions=predictions,
        shown=shown,
        videos=videos,
        groups=_unknown_groups(model, analyses, dataset.test, shown),
    )
    run.finish()
    return scores


logger = logging.getLogger(__name__)


def batch_size(settings: Settings, method: Method) -> int:
    return settings.train.batch_size or method.backbone.batch_size


def schedule(settings: Settings, method: Method, videos: int) -> list[range]:
    """The steps of each stage."""
    default = method.backbone.default_steps(videos, batch_size(settings, method))
    return method.backbone.stages(settings.train.steps or default)


def stage_task(
    network: Network, training: TrainingSet, size: int, seed: int, stage: int, steps: range
) -> Stage:
    sampler = network.backbone.sampler(training, size, seed, stage)
    return Stage(
        steps=steps,
        batch_size=size,
        examples=lambda step: sampler(step - steps.start),
        loss=network.loss,
        optimizer=network.backbone.optimizer(),
        padded_length=network.backbone.padded_length,
    )


@dataclasses.dataclass(frozen=True)
class Trainer:
    settings: Settings
    dataset: Dataset
    method: Method
    head_state: Variables
    run: Run
    cascade: Stages

    def train(self) -> list[Variables]:
        """Fills the cascade, and returns each stage's variables."""
        corpus = self.dataset.train.corpus
        feed = Feed(corpus, self.run.devices, self.settings.runtime)
        stages = schedule(self.settings, self.method, len(corpus))
        proposals: list[Any] = [None] * len(corpus)
        trained = []
        for stage, steps in enumerate(stages):
            if len(stages) > 1:
                logger.info("Stage %d of %d", stage + 1, len(stages))
            if stage == len(stages) - 1:
                variables = self._fit(stage, steps, proposals, feed)
            else:
                variables, proposals = self._pass_on(stage, steps, proposals, feed)
            trained.append(variables)
            self.cascade.append(variables)
        return trained

    def _pass_on(
        self, stage: int, steps: range, proposals: list[Any], feed: Feed
    ) -> tuple[Variables, list[Any]]:
        """An early stage's weights and what it hands over, which outlive its checkpoints."""
        folder = self.run.folder / "stages" / str(stage)
        if not self.run.devices.on_lead((folder / "model.json").exists):
            variables = self._fit(stage, steps, proposals, feed)
            analyses = self._analyse(stage, variables, proposals)
            labels = self.dataset.train.labels(self.dataset.classes)
            table = map(self.method.backbone.next_proposals, analyses, labels)
            saved = {"network": variables, "handed": {str(i): row for i, row in enumerate(table)}}
            result = saved_model.SavedModel("stage", {"curves": self.run.history.curves}, saved)
            self.run.devices.on_lead(lambda: result.save(folder))
        with saved_model.SavedModel.open(folder, "stage") as (stored, arrays):
            self.run.history.curves = stored["curves"]
            return arrays["network"], [arrays["handed"][str(i)] for i in range(len(proposals))]

    def _fit(self, stage: int, steps: range, proposals: list[Any], feed: Feed) -> Variables:
        train, seed = self.dataset.train, self.settings.seed
        network = Network(self.method, stage)
        examples = TrainingSet(train.corpus.lengths, train.labels(self.dataset.classes), proposals)
        size = batch_size(self.settings, self.method)

        def refresh(_: int, params: Variables, state: Variables) -> Variables:
            analyses = self._analyse(stage, {"params": params, "state": state}, proposals)
            return state | {"head": self.method.refresh(state["head"], analyses)}

        task = stage_task(network, examples, size, seed, stage, steps)
        task = dataclasses.replace(task, refresh=refresh, refresh_every=self.method.refresh_every)
        batch = example_batch(task, train.corpus.spec.width)
        state = task.initial_state(lambda key: network.init(key, batch, self.head_state), seed)
        state = fit(task, state, feed, self.run)
        return {"params": state.params, "state": task.final_extras(state)}

    def _analyse(self, stage: int, variables: Variables, proposals: list[Any]) -> list[Analysis]:
        corpus, replicated = self.dataset.train.corpus, self.run.devices.replicate(variables)
        return self.cascade.analyser(stage)(
            replicated, corpus.lengths, corpus.read, proposals, True
        )
