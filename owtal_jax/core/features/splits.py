"""Which videos train and which test: a fold, the config's subsets, or else a seeded draw."""

import collections
import dataclasses
import functools
import hashlib
import logging
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Generic

from owtal_jax.core import annotations
from owtal_jax.core.annotations import classes, stored
from owtal_jax.core.annotations.groups import assign_groups
from owtal_jax.core.annotations.ids import IdIndex
from owtal_jax.core.annotations.options import FrameTimes
from owtal_jax.core.annotations.records import Query, Record, Video
from owtal_jax.core.config.options import DataOptions
from owtal_jax.core.errors import InputError, counted, some
from owtal_jax.core.features import folds, frames
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.storage.files import open_path

TEST_SHARE = 0.2

_MOST_OF_THE_CHECKED = 0.4  # Beside partly checked videos, only these teach background.
_FULLY_CHECKED = "\0"  # As a label, it keeps one such video in training.
_EMPTY, _TAGS, _POINTS, _SEGMENTS = range(4)
_Group = tuple[str, ...]
_SourceOf = Callable[[tuple[str, ...]], FeatureSource | None]

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Labelled(Generic[Record]):
    """A config's annotations.

    Attributes:
        is_drawn: Whether the test set is our choice among them, and no subset of their own.
        folds: The names of all the folds, if the test set is one.
    """

    train: list[Record]
    test: list[Record]
    unused: list[Record]
    is_drawn: bool = False
    reading: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # See `stored.store`.
    folds: tuple[str, ...] = ()

    def videos(self, with_unused: bool = False) -> list[str]:
        records = (*self.train, *self.test, *(self.unused if with_unused else ()))
        return list(dict.fromkeys(record.video for record in records))


def require_data(data: DataOptions) -> None:
    for key in ("features", "annotations", "test_features", "test_annotations", "durations"):
        paths = getattr(data, key)
        if absent := [path for path in paths if not os.path.exists(os.path.expanduser(path))]:
            problem = f"data.{key}: {absent[0]} does not exist."
        elif not paths and key in ("features", "annotations"):
            problem = f"data.{key} is not set."
        else:
            continue
        remedy = data.how_to_obtain or f"Give its path with --config.data.{key}=PATH."
        raise InputError(f"{problem}\n{remedy}")


def read_train_and_test(
    data: DataOptions,
    read: Callable[[Sequence[str], Sequence[str], annotations.LabelOptions], list[Record]],
    seed: int,
    timed_share: float | None = None,
) -> Labelled[Record]:
    """The annotations of the training and test subsets, by `read(paths, durations, options)`.

    Args:
        timed_share: With it, a drawn test set prefers the videos that have segments, and takes up
            to this share of them.
    """
    require_data(data)
    renames, source_of = classes.read_renames(data.rename), functools.cache(_source)
    options = annotations.LabelOptions.parse(
        data.columns,
        rename=renames,
        group_by=data.group_by,
        fps=data.fps,
        frames_of=_frames_of(source_of, data.features, data.test_features),
        id_of=_id_of(data, source_of),
    )
    records: list[Record] = read(data.annotations, data.durations, options)
    names_a_test_set = data.test_annotations or data.test_features or any(r.subset for r in records)
    if data.folds and not names_a_test_set:
        return _with_fold(records, [], data, stored.store(data.columns, options))
    if data.test_subsets and not names_a_test_set:
        drawn = _with_drawn_test_set(records, data, seed, timed_share)
        return dataclasses.replace(drawn, reading=stored.store(data.columns, options))
    train: list[Record] = annotations.select(records, data.train_subsets, "data.train_subsets")
    test: list[Record] = []
    others: list[Record] = []
    if data.test_subsets:
        pool: list[Record] = records
        if data.test_annotations:
            frames_of = _frames_of(source_of, data.test_features or data.features)
            own = dataclasses.replace(options, frames_of=frames_of)
            pool = read(data.test_annotations, data.durations, own)
            classes.check_spellings([*records, *pool], renames)
        test = annotations.select(pool, data.test_subsets, "data.test_subsets")
        tested = {record.subset for record in test}
        others = [r for r in pool if pool is not records and r.subset not in tested]
    used = {record.subset for record in (*train, *test)}
    unused = [record for record in records if record.subset not in used] + others
    if loose := dict.fromkeys(record.video for record in unused if not record.subset):
        problem = f"The annotations give no subset for {counted(len(loose), 'video')}"
        refuse_unusable(data, f"{problem}: {some(loose)}.", "Give each one")
    if counts := collections.Counter(record.subset or "none" for record in unused):
        logger.info("Subsets not used: %s.", some(f"{name} ({n})" for name, n in counts.items()))
    if data.folds:
        pooled = _together(train, test)
        return _with_fold(pooled, unused, data, stored.store(data.columns, options))
    if data.group_by:
        grouped = assign_groups(train + test, data.group_by)
        train, test = grouped[: len(train)], grouped[len(train) :]
        _check_groups_are_whole(train, test)
    return Labelled(train, test, unused, reading=stored.store(data.columns, options))


def _source(paths: tuple[str, ...]) -> FeatureSource | None:
    try:
        return FeatureSource(paths)
    except InputError:  # The annotations' faults are named first.
        return None


def _frames_of(source_of: _SourceOf, *places: tuple[str, ...]) -> frames.FramesOf:
    """From the first place that has the video. None is opened unless the labels count frames."""

    def read(video: str) -> FrameTimes | None:
        for source in filter(None, map(source_of, filter(None, places))):
            if (key := source.index.only(video) or source.find(video)) is not None:
                return source.frame_times(key)
        return None

    return frames.finder(str, read)


def _id_of(data: DataOptions, source_of: _SourceOf) -> Callable[[str, str], str]:
    """Changes only a name that fits several files, as a run's draw and identity rest on ids."""
    tables = {str(open_path(table)) for table in data.test_annotations}

    def id_of(name: str, table: str) -> str:
        paths = data.test_features if data.test_features and table in tables else data.features
        index = source.index if (source := source_of(paths)) else IdIndex(())
        return index.in_table(name, table) if len(index.fits(name)) > 1 else name

    return id_of


def refuse_unusable(data: DataOptions, problem: str, remedy: str) -> None:
    """Stops at labels that would be lost, unless the user has chosen to go on without them."""
    if not data.skip_unusable:
        raise InputError(
            f"{problem} {remedy}, or go on without them with --config.data.skip_unusable=true."
        )
    logger.warning("%s They are not used.", problem)


def groups_of(records: Iterable[Video | Query]) -> dict[str, str]:
    """Each video's group; empty without `data.group_by`."""
    return {record.video: record.group for record in records if record.group}


def _check_groups_are_whole(train: Sequence[Record], test: Sequence[Record]) -> None:
    trained, tested = ({record.group: record.video for record in part} for part in (train, test))
    if split := [
        f"{group!r} ({trained[group]} and {video})"
        for group, video in tested.items()
        if group in trained
    ]:
        raise InputError(
            f"data.group_by: the training and the test set share {counted(len(split), 'group')}: "
            f"{some(split, 3)}. Move each group into one of the two, or leave data.group_by unset "
            "to test on groups that were trained on."
        )


def _together(train: list[Record], test: list[Record]) -> list[Record]:
    taken = {record.id for record in train}
    if not (clashes := [record for record in test if record.id in taken]):
        return train + test
    if isinstance(clashes[0], Video):
        raise InputError(
            f"The training and the test set both list {some(r.video for r in clashes)}, and the "
            "folds pool them. List each video once."
        )
    # Each file numbers its own queries.
    return train + [dataclasses.replace(query, id=f"test-{query.id}") for query in test]


def _with_fold(
    records: list[Record], unused: list[Record], data: DataOptions, reading: Mapping[str, Any]
) -> Labelled[Record]:
    assert data.folds
    if data.test_features:
        raise InputError("Folds need every video in data.features. Leave out data.test_features.")
    if data.group_by:
        records = assign_groups(records, data.group_by)
    source = FeatureSource(data.features)
    present = [record for record in records if source.find(record.video) is not None]
    dealt = folds.deal(present, data.folds)
    if (number := data.fold or 1) > len(dealt):
        raise InputError(f"data.fold is {number}, but there are {len(dealt)} folds.")
    held = list(dealt.values())[number - 1]
    train = [record for record in records if record.video not in held]
    test = [record for record in records if record.video in held]
    return Labelled(train, test, unused, True, reading, tuple(dealt))


def _with_drawn_test_set(
    records: list[Record], data: DataOptions, seed: int, timed_share: float | None
) -> Labelled[Record]:
    if data.group_by:
        records = assign_groups(records, data.group_by)
    source = FeatureSource(data.features)  # A row without a file would only shrink the test set.
    present = [record for record in records if source.find(record.video) is not None]
    labels = {r.video: r.labels if isinstance(r, Video) else () for r in present}
    videos = [record for record in present if isinstance(record, Video)]
    strengths = {_strength(video) for video in videos if video.labels}
    has_partial = any(video.is_partial for video in videos)
    if has_partial or (timed_share and len(strengths) > 1):
        held = _hold_out_by_strength(videos, timed_share or 1, seed)
    else:
        held = hold_out(labels, TEST_SHARE, seed, groups_of(present))
    if any(labels.values()) and not any(labels[video] for video in held):
        held = set()  # Videos with no action cannot be scored alone.
    if held:
        drawn = sorted({group for video, group in groups_of(present).items() if video in held})
        logger.info(
            "The annotations name no subsets, so %d of the %d videos are held out for testing, "
            "drawn with seed %d%s. To train on all, set --config.data.test_subsets=''.",
            *(len(held), len(labels), seed, f" as whole groups ({some(drawn)})" if drawn else ""),
        )
    elif labels:
        units = "groups" if data.group_by else "videos"
        units = f"fully checked {units} with an action" if has_partial else units
        logger.warning("There are too few %s to hold any out, so nothing is tested.", units)
    train = [record for record in records if record.video not in held]
    test = [record for record in records if record.video in held]
    return Labelled(train, test, [], is_drawn=True)


def hold_out(
    labels: Mapping[str, Sequence[str]],
    share: float,
    seed: int,
    groups: Mapping[str, str] | None = None,
    partial: Collection[str] = (),
) -> set[str]:
    """About `share` of the videos, spread over the labels, and never a label's last video.

    With each video's group it takes whole groups, and at least one if any can be spared. It never
    takes one of the `partial` videos, which are partly checked, nor the last of the others.
    """
    draw = _Draw(labels, seed, groups or {}, partial)
    if share:
        draw.take(draw.groups, share, at_least_one=bool(groups))
    if share and groups and not draw.held:
        logger.warning(
            "None of the %s can be held out, as training would lose its last group or a class.",
            counted(len(draw.groups), "group"),
        )
    return draw.held


def labels_to_keep(video: Video) -> tuple[str, ...]:
    """Its labels for `hold_out`, and a nameless one by which some timed video stays in training."""
    return (*video.labels, "") if video.segments or video.points else video.labels


def _strength(video: Video) -> int:
    if video.segments or video.points:
        return _SEGMENTS if video.segments else _POINTS
    return _TAGS if video.labels else _EMPTY


def _hold_out_by_strength(videos: Sequence[Video], timed_share: float, seed: int) -> set[str]:
    """Segments first, as only they can be scored in time, and points last, as they only train."""
    labels = {v.id: labels_to_keep(v) if timed_share < 1 else v.labels for v in videos}
    partial = {video.id for video in videos if video.is_partial}
    draw = _Draw(labels, seed, named := groups_of(videos), partial)
    strengths = {video.id: _strength(video) for video in videos}
    for strength, most in (
        (_EMPTY, TEST_SHARE),
        (_SEGMENTS, timed_share),
        (_TAGS, 1),
        (_POINTS, 1),
    ):
        if own := [g for g in draw.groups if max(strengths[video] for video in g) == strength]:
            wanted = (TEST_SHARE * len(videos) - len(draw.held)) / sum(map(len, own))
            has_actions = any(labels[video] for video in draw.held)
            needs_one = bool(named or partial) and strength != _EMPTY and not has_actions
            share = min(wanted, most, _MOST_OF_THE_CHECKED if partial else 1)
            draw.take(own, share, at_least_one=needs_one)
    return draw.held


class _Draw:
    """Takes whole groups of videos, leaving some of each label. A video alone is its own group."""

    def __init__(
        self,
        labels: Mapping[str, Sequence[str]],
        seed: int,
        groups: Mapping[str, str],
        partial: Collection[str],
    ) -> None:
        if partial:
            labels = {v: n if v in partial else (*n, _FULLY_CHECKED) for v, n in labels.items()}
        members = collections.defaultdict(list)
        for video in labels:
            members[groups.get(video, video)].append(video)
        self._labels = {
            tuple(own): tuple(dict.fromkeys(n for video in sorted(own) for n in labels[video]))
            for own in members.values()
        }
        self._lots = {
            tuple(own): hashlib.sha256(f"{seed}/{name}".encode(errors="surrogatepass")).digest()
            for name, own in members.items()
        }
        self._left = collections.Counter(n for names in self._labels.values() for n in names)
        self._videos = len(labels)
        # Groups differ in their labels nearly always, so sorting by those would overrule the seed.
        self.groups = sorted(
            (own for own in self._lots if not any(video in partial for video in own)),
            key=lambda own: (() if groups else self._labels[own], self._lots[own]),
        )
        self.held: set[str] = set()

    def take(self, groups: Sequence[_Group], share: float, at_least_one: bool) -> None:
        """Walking videos of the same labels together, every 1/share-th one falls due."""
        before, seen = len(self.held), 0
        for group in groups:
            seen += len(group)
            is_due = round(share * seen) > len(self.held) - before + (len(group) - 1) / 2
            if is_due and self._can_spare(group):
                self._hold(group)
        spare = list(filter(self._can_spare, groups))
        if at_least_one and len(self.held) == before and spare:
            self._hold(min(spare, key=len))

    def _can_spare(self, group: _Group) -> bool:
        leaves_a_video = len(self.held) + len(group) < self._videos
        return leaves_a_video and all(self._left[label] > 1 for label in self._labels[group])

    def _hold(self, group: _Group) -> None:
        self.held.update(group)
        self._left.subtract(self._labels[group])
