"""Localization as a task for the run driver."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from owtal_jax.core.annotations.records import UNKNOWN
from owtal_jax.core.config.settings import flatten
from owtal_jax.core.features.corpus import Corpus
from owtal_jax.core.features.splits import groups_of
from owtal_jax.core.layers.batch import Variables
from owtal_jax.core.storage import files
from owtal_jax.core.storage.guards import run_record
from owtal_jax.core.timebase import Timebase
from owtal_jax.core.training.driver import Metrics, Task, drive
from owtal_jax.core.training.run import Run, fingerprint, holds_weights
from owtal_jax.core.training.step import Stage
from owtal_jax.localization import demo, unknowns
from owtal_jax.localization.config import Settings, is_decoding
from owtal_jax.localization.data import Split, load_dataset
from owtal_jax.localization.decoding.listing import shortlist
from owtal_jax.localization.decoding.options import MinScores, min_scores
from owtal_jax.localization.metrics import score
from owtal_jax.localization.metrics.bootstrap import FEW_UNKNOWN
from owtal_jax.localization.metrics.precision import mean_tag_ap
from owtal_jax.localization.model import ROWS_PER_DEVICE, Analyser, Model, Network, build_method
from owtal_jax.localization.models.base import Analysed, Analysis, Method, TrainingSet
from owtal_jax.localization.predictions_file import renamed, write_predictions
from owtal_jax.localization.reporting.media import video_files
from owtal_jax.localization.reporting.report import write_report
from owtal_jax.localization.types import Detections, Predictions, VideoPrediction
from owtal_jax.localization.zero_shot.guessing import Guesser

_VIDEOS_AT_ONCE, _VIDEOS_DECODED_TOGETHER = 256, 32
_LEAST_MONITOR_STEPS = 50

logger = logging.getLogger(__name__)


def train_and_evaluate(config: ConfigDict, workdir: files.PathLike) -> Metrics:
    """Trains, saves and tests a model in `workdir`, and resumes if the run was begun there.

    Args:
        config: From `default_config()` or a recipe's `get_config()`.
        workdir: A new folder, or an earlier attempt's; local or on gs://.

    Returns:
        The test metrics in percent, as in the run's `metrics.json`.

    Raises:
        InputError: If the config or its files have a mistake, or the folder holds other work.

    Example:
        >>> from owtal_jax.configs import demo
        >>> metrics = owtal_jax.train_and_evaluate(demo.get_config(), "runs/demo")
    """
    return drive(Localization, config, workdir)


def schedule(method: Method, settings: Settings, videos: int) -> list[range]:
    """The steps of each stage."""
    backbone, train = method.backbone, settings.train
    default = backbone.default_steps(videos, train.batch_size or backbone.batch_size)
    return backbone.stages(train.steps or default)


def _as_begun(stages: list[range], run: Run) -> list[range]:
    """With a resumed run's own boundaries, so that more steps all go to the last stage."""
    record = run.devices.on_lead(lambda: holds_weights(run.folder) and run_record(run.folder))
    starts = record["identity"].get("stage_starts", []) if record else []
    if len(starts) != len(stages) or starts[-1] >= stages[-1].stop:
        return stages
    return list(map(range, starts, [*starts[1:], stages[-1].stop]))


def make_stage(
    method: Method,
    head_state: Variables,
    training: TrainingSet,
    settings: Settings,
    index: int,
    steps: range,
) -> Stage:
    backbone, network = method.backbone, Network(method, index)
    batch_size = settings.train.batch_size or backbone.batch_size
    sampler = backbone.sampler(training, batch_size, settings.seed, index)
    return Stage(
        steps=steps,
        batch_size=batch_size,
        examples=lambda step: sampler(step - steps.start),
        init=lambda key, batch: network.init(key, batch, head_state),
        loss=network.loss,
        optimizer=backbone.optimizer(index),
        padded_length=backbone.padded_length,
    )


class Analyses(Sequence[Analysis]):
    """A corpus's analyses, made a few hundred at a time, so that memory does not grow with it.

    Reading it in order passes each video through the networks once.

    Args:
        analyse: Takes some videos' lengths, a function that reads them, and their `columns`.
    """

    def __init__(
        self, analyse: Callable[..., list[Analysis]], corpus: Corpus, *columns: Sequence[Any]
    ) -> None:
        def part(first: int) -> list[Analysis]:
            own = slice(first, first + _VIDEOS_AT_ONCE)
            lengths, rest = corpus.lengths[own], [column[own] for column in columns]
            return analyse(lengths, lambda video: corpus.read(first + video), *rest)

        self._length, self._part = len(corpus), functools.lru_cache(maxsize=1)(part)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Analysis]:
        """The inherited one would take a fault's IndexError for the end."""
        return (self[video] for video in range(self._length))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(video := range(self._length)[index], range):
            return [self[each] for each in video]
        return self._part(video - video % _VIDEOS_AT_ONCE)[video % _VIDEOS_AT_ONCE]


class Results(NamedTuple):
    """The test predictions and their short lists."""

    predictions: Predictions
    short_lists: dict[str, Detections]


class Localization(Task[Model, Results]):
    Settings = Settings
    demo = demo.SET

    def __init__(self, settings: Any, run: Run) -> None:
        self.settings, self.dataset = settings, load_dataset(settings)
        logger.info("%s", self.dataset.describe_supervision())
        self.train_corpus, self.test_corpus = self.dataset.train.corpus, self.dataset.test.corpus
        self.labels = self.dataset.train.labels(self.dataset.classes)
        self.method = method = build_method(settings.backbone, settings.method, self.dataset.shape)
        self.head_state, self.notes = method.initial_state(settings.language, settings.data.unknown)
        self.analyser = Analyser(method, run.devices, ROWS_PER_DEVICE)
        self.schedule = schedule(method, settings, len(self.train_corpus))
        if method.backbone.training_only_stages:
            self.schedule = _as_begun(self.schedule, run)
        if settings.data.folds:  # A class that only this fold's test videos have is no mistake.
            tested = {name for video in self.dataset.test.videos for name in video.labels}
            decoding = settings.decoding.without(tested - {*self.dataset.classes, UNKNOWN})
            self.settings = settings = dataclasses.replace(settings, decoding=decoding)
        min_scores(settings.decoding.threshold, self.dataset.classes)  # A mistake, before training.
        sections = {p.section: dataclasses.asdict(p.options) for p in (method.backbone, method)}
        self.identity = {
            "backbone": settings.backbone[0],
            "train.batch_size": settings.train.batch_size or method.backbone.batch_size,
            "data.streams": settings.data.streams,
            "stage_starts": [s.start for s in self.schedule],
            **{key: value for key, value in flatten(sections).items() if not is_decoding(key)},
            **self.dataset.identity(),
            "language_resources": fingerprint(self.head_state),
        }
        held_out = settings.calibration.held_out
        self.resolved = {
            "backbone": settings.backbone[0],
            "train.batch_size": settings.train.batch_size or method.backbone.batch_size,
            "data.with_change": self.train_corpus.spec.with_change,
            "calibration.held_out": method.held_out if held_out is None else held_out,
            **{p.section: dataclasses.asdict(p.options) for p in (method.backbone, method)},
        }
        if method.section != "cell":  # It alone reads the language resources.
            self.resolved["language"] = dict.fromkeys(vars(settings.language))

    def stage(self, earlier: Sequence[Variables], proposals: Sequence[Any]) -> Stage:
        index, held_out = len(earlier), self.dataset.held_out

        def refresh(_: int, params: Variables, state: Variables) -> Variables:
            analyses = self._analyse_training(index, self.variables(params, state), proposals)
            return state | {"head": self.method.refresh(state["head"], analyses)}

        def monitor(params: Variables, state: Variables) -> dict[str, float]:
            analyses = self._analyse([*earlier, self.variables(params, state)], held_out, True)
            scores = np.array([analysis.class_scores for analysis in analyses])
            return {"held_out/video_AP": mean_tag_ap(scores, held_out.labels(self.dataset.classes))}

        self.training = training = self.dataset.training_set(proposals)
        steps, has_tags = self.schedule[index], any(video.labels for video in held_out.videos)
        return dataclasses.replace(
            make_stage(self.method, self.head_state, training, self.settings, index, steps),
            refresh=refresh,
            refresh_every=self.method.refresh_every,
            monitor=monitor,
            monitor_every=max(len(steps) // 10, _LEAST_MONITOR_STEPS) if has_tags else None,
        )

    def variables(self, params: Variables, extras: Variables) -> Variables:
        return {"params": params, "state": extras}

    def next_proposals(self, index: int, variables: Variables, proposals: Sequence[Any]) -> Any:
        analyses = self._analyse_training(index, variables, proposals)
        return map(self.method.backbone.next_proposals, analyses, self.labels)

    def calibrate(self, stages: list[Variables], notes: tuple[str, ...]) -> Model:
        dataset, settings = self.dataset, self.settings
        trained, held_out = (
            self._analyse(stages, s, True) for s in (dataset.train, dataset.held_out)
        )
        holding = dataset.held_out.training_set(dataset.classes, [None] * len(held_out))
        model = Model(
            names={"backbone": settings.backbone[0], "method": settings.method[0]},
            method=self.method,
            classes=dataset.classes,
            features=self.train_corpus.spec,
            stages=stages,
            calibration=self.method.calibrate(
                Analysed(self.training, trained), Analysed(holding, held_out)
            ),
            closed_set=settings.evaluation.closed_set,
            notes=notes,
            decoding=settings.decoding,
        )
        return model.answering(settings.decoding.unknown)

    def test(self, model: Model) -> Results:
        test, devices = self.dataset.test, self.analyser.devices
        analyses = self._analyse(model.stages, test, False)
        timebases, least = list(test.timebases()), model.min_scores()

        def decode(part: tuple[int, list[Analysis]]) -> list[Any]:
            judged = enumerate(model.method.judge(part[1], model.calibration), part[0])
            return [
                _decode(model, least, one, functools.partial(test.corpus.read, at), timebases[at])
                for at, one in judged
            ]

        size = _VIDEOS_DECODED_TOGETHER
        parts = ((first, analyses[first : first + size]) for first in range(0, len(analyses), size))
        decoded = itertools.chain.from_iterable(devices.share_out(decode, parts))
        videos, short_lists, unknown = {}, {}, {}
        for video, (fields, described) in zip(test.videos, decoded, strict=True):
            found, chosen = Detections(**fields.pop("detections")), fields.pop("chosen")
            chosen = None if chosen is None else tuple(chosen)
            videos[video.id] = VideoPrediction(found, chosen, **fields)
            short_lists[video.id] = shortlist(found)
            unknown[video.id] = unknowns.Unknowns(*described)
        groups = unknowns.group(unknown, Guesser(model.features, model.classes))
        scoring = dataclasses.asdict(self.settings.scoring()) | {
            "subsets": self.settings.data.test_subsets,
            "skipped": self.dataset.skipped_tests,
            "exclude": self.settings.evaluation.exclude,
            "group_by": self.settings.data.group_by,
            "groups": groups_of(test.videos),
        }
        if folds := self.settings.data.folds:
            subsets = sorted({video.subset for video in test.videos if video.subset})
            scoring |= {"folds": folds, "subsets": subsets}
        if fps := self.settings.data.fps:
            scoring["fps"] = fps
        if self.dataset.reading:
            scoring["reading"] = self.dataset.reading
        if self.settings.data.unlisted == "empty":
            scoring["unlisted"] = "empty"
        if rows := {name: video for video, name in test.corpus.names.items() if name != video}:
            scoring["annotated_as"] = rows
        stride_s = model.features.stride_s
        predictions = Predictions(
            model.classes,
            videos,
            model.threshold,
            stride_s,
            scoring,
            has_short_list=True,
            groups=groups,
            offset_s=model.features.offset_s,
        )
        return Results(predictions, short_lists)

    def score(self, results: Results, folder: epath.Path) -> Metrics:
        named = renamed(results.predictions, self.test_corpus.names)
        write_predictions(folder / "predictions.json", named)
        videos = self.dataset.test.videos
        if not any(video.labels or video.segments for video in videos):  # As a fold may be.
            return {}
        return score(results.predictions, videos, self.settings.scoring())

    def needs_folds(self, metrics: Metrics) -> bool:
        return any(not caution.startswith(FEW_UNKNOWN) for caution in metrics.get("cautions", ()))

    def report(self, path: epath.Path, results: Results, metrics: Metrics, **page: Any) -> None:
        test, data = self.dataset.test, self.settings.data
        paths, is_extracted = data.test_features or data.features, test.corpus.spec.extractor
        names = test.corpus.names
        keys = {names[video]: key for video, key in test.corpus.keys.items()}
        media = video_files(paths, keys) if is_extracted and test.videos else {}
        videos = [dataclasses.replace(video, id=names[video.id]) for video in test.videos]
        found, scoring = renamed(results.predictions, names), self.settings.scoring()
        write_report(path, found, videos, metrics, scoring, media=media, **page)

    def _analyse(self, stages: Sequence[Variables], split: Split, calibrating: bool) -> Analyses:
        replicated = list(map(self.analyser.devices.replicate, stages))
        analyse = functools.partial(self.analyser, replicated, calibrating=calibrating)
        return Analyses(analyse, split.corpus)

    def _analyse_training(
        self, index: int, variables: Variables, proposals: Sequence[Any]
    ) -> Analyses:
        replicated = self.analyser.devices.replicate(variables)
        analyse = functools.partial(self.analyser.stage, index, replicated, calibrating=True)
        return Analyses(analyse, self.train_corpus, proposals)


def _decode(
    model: Model,
    least: MinScores,
    analysis: Analysis,
    read: Callable[[], np.ndarray],
    timebase: Timebase,
) -> list[Any]:
    """A video's prediction and its listed unknown segments, as plain values."""
    prediction = model.predict(analysis, timebase, least=least)
    chosen = None if prediction.chosen is None else list(prediction.chosen)
    fields = dataclasses.asdict(prediction) | {"chosen": chosen}
    unknown = unknowns.Unknowns.of(model, prediction.detections, analysis, read, timebase)
    return [fields, list(unknown)]
