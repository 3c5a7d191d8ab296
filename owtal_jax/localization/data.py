"""From a config's files to the known classes and the training, held-out and test videos."""

import collections
import dataclasses
import difflib
import functools
import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from owtal_jax.core import annotations
from owtal_jax.core.annotations.formats.label_table import FULLY_CHECKED
from owtal_jax.core.annotations.groups import guess_groups
from owtal_jax.core.annotations.records import UNKNOWN, Video
from owtal_jax.core.errors import InputError, counted, some, suggest
from owtal_jax.core.features.corpus import Corpus, open_corpora
from owtal_jax.core.features.overrun import check_times
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.features.splits import (
    Labelled,
    groups_of,
    hold_out,
    labels_to_keep,
    read_train_and_test,
    refuse_unusable,
)
from owtal_jax.core.features.summary import warn_of_wrong_stride
from owtal_jax.core.timebase import Timebase
from owtal_jax.localization import models, supervision
from owtal_jax.localization.config import DataOptions, Settings
from owtal_jax.localization.models.base import Shape, TrainingSet
from owtal_jax.localization.types import Times

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Split:
    """Annotated videos and their features, in the same order."""

    videos: tuple[Video, ...]
    corpus: Corpus
    uses_times: bool = False

    @classmethod
    def of(
        cls, videos: Sequence[Video], corpus: Corpus, spec: FeatureSpec, uses_times: bool = False
    ) -> "Split":
        videos = tuple(video for video in videos if video.id in corpus.keys)
        subset = corpus.subset([video.id for video in videos])
        return cls(videos, dataclasses.replace(subset, spec=spec), uses_times)

    def labels(self, classes: Sequence[str]) -> Float[np.ndarray, "N C"]:
        rows = [[name in video.labels for name in classes] for video in self.videos]
        return np.array(rows, np.float32).reshape(-1, len(classes))

    def times(self, classes: Sequence[str]) -> list[Times]:
        """Each video's segments and points; all empty where times are not used."""
        index = {name: label for label, name in enumerate(classes)}
        return [
            supervision.in_rows(video, timebase, index) if timebase else Times()
            for video, timebase in zip(self.videos, self.timebases_of_marks(), strict=True)
        ]

    def training_set(
        self, classes: Sequence[str], proposals: Sequence[Any], guessed: Mapping[str, str] = {}
    ) -> TrainingSet:
        labels, times = self.labels(classes), self.times(classes)
        lengths, groups = self.corpus.lengths, self.groups(guessed)
        return TrainingSet(lengths, labels, proposals, times, groups, self.partial())

    def partial(self) -> list[int]:
        """The positions of the partly checked videos."""
        return [at for at, video in enumerate(self.videos) if video.is_partial]

    def groups(self, guessed: Mapping[str, str] = {}) -> list[int]:
        """A number for each video's group, from 0. Without data.group_by, each has its own."""
        numbers: dict[str, int] = {}
        names = (video.group or guessed.get(video.id, video.id) for video in self.videos)
        return [numbers.setdefault(name, len(numbers)) for name in names]

    def timebases(self) -> list[Timebase]:
        stride_s, offset_s = self.corpus.spec.stride_s, self.corpus.spec.offset_s
        return [
            Timebase.of(rows, stride_s, length, v.id, offset_s)
            for v, rows, length in self._lengths()
        ]

    def timebases_of_marks(self) -> list[Timebase | None]:
        """None for a video that has no times to use, or nothing to place them by."""
        stride_s, offset_s = self.corpus.spec.stride_s, self.corpus.spec.offset_s
        return [
            Timebase.of(rows, stride_s, length, video.id, offset_s)
            if self.uses_times and supervision.has_times(video) and (stride_s or length)
            else None
            for video, rows, length in self._lengths()
        ]

    def _lengths(self) -> Iterator[tuple[Video, int, float | None]]:
        recorded = self.corpus.durations
        for video, rows in zip(self.videos, self.corpus.lengths.tolist(), strict=True):
            yield video, rows, video.duration_s or recorded.get(video.id)


@dataclasses.dataclass(frozen=True)
class Dataset:
    """The splits of a run.

    Attributes:
        why_tags_only: None where training uses times.
        guessed_groups: From the training videos' names, where the method needs what was not given.
        reading: How the labels were read.
    """

    classes: tuple[str, ...]
    train: Split
    held_out: Split
    test: Split
    skipped_tests: tuple[str, ...]
    why_tags_only: str | None
    guessed_groups: Mapping[str, str]
    reading: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def shape(self) -> Shape:
        train, classes, spec = self.train, self.classes, self.train.corpus.spec
        timing = supervision.timing(train.labels(classes), train.times(classes), spec.stride_s)
        return Shape(classes, spec.stream_widths, int(np.median(train.corpus.lengths)), timing)

    def training_set(self, proposals: Sequence[Any]) -> TrainingSet:
        return self.train.training_set(self.classes, proposals, self.guessed_groups)

    def identity(self) -> dict[str, object]:
        """What the weights depend on."""
        digest = hashlib.sha256(self.train.labels(self.classes).tobytes())
        times = self.train.times(self.classes)
        for part in ([own[:-2] for own in times], [own[-2:] for own in times]):  # Rejections last.
            if any(column.size for own in part for column in own):
                digest.update(repr([[c.round(4).tolist() for c in own] for own in part]).encode())
        if groups_of(self.train.videos):
            digest.update(repr(self.train.groups()).encode())
        if partial := self.train.partial():
            digest.update(f"partly checked: {partial}".encode())
        return {
            "known_classes": list(self.classes),
            "training_features": self.train.corpus.fingerprint(),
            "training_labels": digest.hexdigest()[:16],
            "feature_streams": list(self.shape.stream_widths),
        }

    def describe_supervision(self) -> str:
        """How many tags, points and segments are used, and why any times are not."""
        known = set(self.classes)
        fitted, held = (
            supervision.describe_used(
                sum(len(known.intersection(video.labels)) for video in split.videos),
                split.times(self.classes),
            )
            for split in (self.train, self.held_out)
        )
        calibration = f"; calibration uses {held}" if self.held_out.videos else ""
        videos = [*self.train.videos, *self.held_out.videos]
        unused = supervision.describe_unused(videos, self.why_tags_only)
        sentences = [f"Training uses {fitted}{calibration}.", *unused]
        if partial := self.train.partial():
            sentences.append(
                f"Background is learnt only from the {len(self.train.videos) - len(partial)} of "
                f"the {len(self.train.videos)} training videos that are fully checked."
            )
        if names := sorted(set(self.guessed_groups.values())):
            sentences.append(
                f"By their names, the videos form {len(names)} groups ({some(names, 3)}), which "
                "calibration leaves out in turn. If that is wrong, set data.group_by."
            )
        return " ".join(sentences)


def read_labels(settings: Settings) -> Labelled[Video]:
    """The annotations, with every check that needs no features."""
    data = settings.data
    # The draw does not ask whether the method uses times, so that all methods share a test set.
    timed_share = 0.5 if data.supervision == "auto" else 1.0
    with_rejected = data.use_rejections and not supervision.why_no_partial(settings)
    labelled = read_train_and_test(
        data,
        functools.partial(annotations.read_videos, with_rejected=with_rejected),
        settings.seed,
        timed_share if data.test_prefers_segments else None,
    )
    test = [*labelled.test, *_unlisted_tests(data, labelled)]
    train, test = (sorted(part, key=lambda v: v.id) for part in (labelled.train, test))
    for sentence in annotations.describe_unscored_videos(test):
        logger.warning("Test annotations: %s", sentence)
    unused = [*labelled.unused, *(video for video in test if video.is_partial)]
    test = [video for video in test if not video.is_partial]
    for defect in (
        *annotations.describe_defects(test),
        *annotations.describe_unscored_points(test),
    ):
        logger.warning("Test annotations: %s", defect)
    _check_class_names([*train, *test], settings.data.unknown, "data.unknown")
    excluded = settings.evaluation.exclude
    _check_class_names(
        [*train, *test] if labelled.is_drawn else test, excluded, "evaluation.exclude"
    )
    if test and not _class_names([*train, *test] if labelled.folds else test):
        raise InputError(
            f"None of the {len(test)} test videos has a label, so nothing can be scored. Add "
            "some that do to data.test_subsets, or leave it empty."
        )
    return dataclasses.replace(labelled, train=train, test=test, unused=unused)


def load_dataset(
    settings: Settings, use_shards: bool = True, labelled: Labelled[Video] | None = None
) -> Dataset:
    data, labelled = settings.data, labelled or read_labels(settings)
    train = labelled.train
    test = annotations.without_classes(labelled.test, settings.evaluation.exclude)
    method = models.METHODS.configured(settings.method[0])
    why_tags_only = supervision.why_tags_only(settings)
    uses_times = why_tags_only is None
    tagged = list(map(supervision.with_all_tags, train)) if uses_times else train
    if why_not := supervision.why_no_partial(settings):
        tagged = _fully_checked(data, tagged, why_not)
    usable = _usable_for_training(tagged, data, method.learns_from_empty)
    # Every training video is sharded, so that all choices of unknown classes share the shards.
    ids = [[video.id for video in videos] for videos in (train, test)]
    in_use = [video for video in labelled.unused if video.is_partial and labelled.folds]
    in_use += [*train, *(labelled.test if labelled.folds else test)]
    runtime = settings.runtime
    train_corpus, test_corpus = open_corpora(
        data, ids[0], ids[1], runtime.shard_dir, use_shards, in_use, not runtime.asks_for_shards
    )
    if uses_times:
        check_times(data, train, train_corpus)
    check_times(data, test, test_corpus, is_test=True)
    usable = [video for video in usable if video.id in train_corpus.keys]
    labels = {video.id: labels_to_keep(video) if uses_times else video.labels for video in usable}
    share = method.held_out if (given := settings.calibration.held_out) is None else given
    partial = {video.id for video in usable if video.is_partial}
    if partial and len(partial) == len(usable):
        raise InputError(
            "Every training video is partly checked, so nothing shows what is not an action. "
            f"Mark all the actions of a few, and set their {FULLY_CHECKED} to yes."
        )
    held = hold_out(labels, share, settings.seed, groups_of(usable), partial)
    fitted = [video for video in usable if video.id not in held]
    classes = _known_classes(fitted, data.unknown)
    spec = _with_streams(train_corpus.spec, settings)
    spec = train_corpus.subset([video.id for video in fitted]).fit_spec(spec, data.scale)
    is_guessing = method.guesses_groups and not data.group_by
    dataset = Dataset(
        classes,
        train=Split.of(fitted, train_corpus, spec, uses_times),
        held_out=Split.of([v for v in usable if v.id in held], train_corpus, spec, uses_times),
        test=Split.of(test, test_corpus, spec),
        skipped_tests=tuple(video.id for video in test if video.id not in test_corpus.keys),
        why_tags_only=why_tags_only,
        guessed_groups=guess_groups({v.id: v.labels for v in fitted}) if is_guessing else {},
        reading=labelled.reading,
    )
    if uses_times:
        marked = Split.of(usable, train_corpus, spec, uses_times)
        supervision.check_flaws(data, marked.videos, marked.timebases_of_marks())
    dataset.test.timebases()  # Fails now, and not after training, if times cannot be told.
    for split in (dataset.train, dataset.test):
        warn_of_wrong_stride(split.corpus, [video.duration_s for video in split.videos])
    _warn_of_unplanned_unknowns([*train, *test], classes, data.unknown)
    return dataset


def _unlisted_tests(data: DataOptions, labelled: Labelled[Video]) -> list[Video]:
    """The test folder's videos that have no row, if they hold no action."""
    if not (data.test_features and labelled.test) or data.unlisted == "skip":
        return []
    source = FeatureSource(data.test_features)
    if source.locations == FeatureSource(data.features).locations:
        return []
    listed = {key for row in labelled.videos(with_unused=True) for key in source.index.fits(row)}
    listed.update(source.find(video.id) or "" for video in labelled.test)
    unlisted = [video for video in source.ids if video not in listed]
    if unlisted and data.unlisted is None:
        raise InputError(
            f"{source.description} has {counted(len(unlisted), 'video')} with no row in the "
            f"annotations: {some(unlisted)}. Set --config.data.unlisted=empty if they hold no "
            "action, or --config.data.unlisted=skip if they were not labelled."
        )
    return [Video(video, group=video if data.group_by else None) for video in unlisted]


def _check_class_names(videos: Sequence[Video], given: Sequence[str], key: str) -> None:
    names = _class_names(videos)
    for name in given:
        if name not in names:
            raise InputError(f"{key}: no video has the class {name!r}. {suggest(name, names)}")


def _fully_checked(data: DataOptions, videos: Sequence[Video], why: str) -> list[Video]:
    checked = [video for video in videos if not video.is_partial]
    if partial := [video.id for video in videos if video.is_partial]:
        if not any(video.labels for video in checked):
            raise InputError(
                f"Every training video with a label is partly checked, and none can be used, as "
                f"{why}. Train with --config=custom, or check some videos fully."
            )
        problem = f"Training cannot use {counted(len(partial), 'partly checked video')}"
        refuse_unusable(data, f"{problem} ({some(partial)}), as {why}.", "Check them fully")
    return checked


def _usable_for_training(
    videos: Sequence[Video], data: DataOptions, keep_empty: bool
) -> list[Video]:
    unknown = set(data.unknown)
    empty = {v.id for v in videos if keep_empty and (v.is_empty or (v.rejected and not v.labels))}
    if blank := [video.id for video in videos if not video.labels and video.id not in empty]:
        logger.warning("Skipped %d training videos with no label: %s.", len(blank), some(blank))
    usable = [video for video in videos if set(video.labels) - unknown or video.id in empty]
    mixed = {video.id for video in usable if unknown.intersection(video.labels)}
    if data.keep_mixed or not mixed:
        return usable
    logger.info(
        "Left out %d training videos that also hold an unknown class; see data.keep_mixed.",
        len(mixed),
    )
    return [video for video in usable if video.id not in mixed]


def _warn_of_unplanned_unknowns(
    videos: Sequence[Video], classes: Sequence[str], unknown: Sequence[str]
) -> None:
    def hinted(name: str) -> str:
        near = difflib.get_close_matches(name.casefold(), classes, n=1, cutoff=0.85)
        return f"{name!r} (is it {near[0]!r}?)" if near else repr(name)

    if names := sorted(_class_names(videos) - {*classes, *unknown, UNKNOWN}):
        logger.warning(
            "%d classes are in no usable training video, so count as unknown: %s.",
            len(names),
            some(names, show=hinted),
        )


def _class_names(videos: Sequence[Video]) -> set[str]:
    names = {label for video in videos for label in video.labels}
    return names | {segment.label for video in videos for segment in video.segments}


def _known_classes(videos: Sequence[Video], unknown: Sequence[str]) -> tuple[str, ...]:
    counts = collections.Counter(
        label for video in videos for label in video.labels if label not in unknown
    )
    if not counts:
        raise InputError("No training video with a known class is left. Check data.unknown.")
    if reserved := [name for name in counts if name.casefold() == UNKNOWN]:
        raise InputError(
            f"A known class may not be called {reserved[0]!r}, the label of all other actions. "
            f"Rename it, or hold it out with --config.data.unknown={reserved[0]}."
        )
    if lone := sorted(name for name, count in counts.items() if count == 1):
        logger.warning(
            "%d classes have one training video, too few to learn well: %s.", len(lone), some(lone)
        )
    return tuple(sorted(counts))


def _with_streams(spec: FeatureSpec, settings: Settings) -> FeatureSpec:
    data, backbones = (
        settings.data,
        models.backbones_under(models.METHODS.configured(settings.method[0])),
    )
    backbone = backbones.configured(settings.backbone[0])
    if len(spec.source_widths) == 2:
        return spec
    if data.streams == 1:
        with_change = backbone.with_change if data.with_change is None else data.with_change
        return dataclasses.replace(spec, with_change=with_change)
    if spec.width % 2:
        raise InputError(f"data.streams=2 cannot halve {spec.width} channels. Set it to 1.")
    return dataclasses.replace(spec, source_widths=(spec.width // 2,) * 2)
