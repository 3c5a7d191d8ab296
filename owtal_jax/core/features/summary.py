"""What `check` says of a task's data: how labels and files fit, lengths and strides."""

import collections
import difflib
import itertools
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from owtal_jax.core.annotations import units
from owtal_jax.core.annotations.ids import letters, namesakes
from owtal_jax.core.annotations.records import Query, Video
from owtal_jax.core.config.options import DataOptions
from owtal_jax.core.encoders import decoding
from owtal_jax.core.errors import some
from owtal_jax.core.features.corpus import Corpus, open_source
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.features.splits import Labelled, groups_of

_Timed = tuple[str, int, float]  # A video, its rows, and its duration from the first row on.

logger = logging.getLogger(__name__)


def describe(name: str, corpus: Corpus, durations: Sequence[float | None]) -> list[str]:
    """The videos' lengths, and whether rows × stride agrees with their durations."""
    if not corpus:
        return []
    lengths, stride_s = corpus.lengths, corpus.spec.stride_s
    lines = [
        f"{name}: {len(corpus)} videos of {lengths.min()} to {lengths.max()} rows "
        f"(median {int(np.median(lengths))})"
    ]
    timed = _timed(corpus, durations)
    if not timed:
        return [*lines, "  No durations are given, so the stride cannot be checked."]
    if stride_s is None:
        return [
            *lines,
            f"  Rows span each duration evenly; the median lasts {_implied_stride(timed):.3g} s.",
        ]
    mismatch = _mismatch(timed, stride_s)
    return [*lines, f"  {mismatch or f'Rows × {stride_s:g} s matches all {len(timed)} durations.'}"]


def pending_extraction(
    data: DataOptions, ids: Sequence[str] | None = None, timed: Sequence[Video | Query] = ()
) -> list[str]:
    """Lines on the videos that training would first extract; none if there are none.

    Args:
        ids: The annotated videos, if known. Training extracts no others.
        timed: Annotations whose times must lie within those videos.
    """
    headers, faults, extractor = {}, [], None
    lengths: dict[str, float] = {}
    for paths in filter(None, dict.fromkeys((data.features, data.test_features))):
        source = open_source(paths, data)
        if not (videos := source.videos):
            continue
        extractor = videos.extractor
        for video in source.ids if ids is None else filter(None, map(source.find, ids)):
            try:
                if not videos.was_tried(video):
                    headers[videos.files[video]] = decoding.read_header(videos.files[video])
            except decoding.UnreadableVideoError as error:
                faults.append(f"  {error}")
        for record in timed:
            if (key := source.find(record.video)) and (header := headers.get(videos.files[key])):
                lengths[record.video] = header.duration_s
    units.check_within(timed, some((*data.annotations, *data.test_annotations)), lengths)
    if not (headers and extractor):
        return []
    total_s = sum(header.duration_s for header in headers.values())
    cpu_s = extractor.cpu_seconds(list(headers.values()))
    return [
        f"To extract: {len(headers)} videos, {in_words(total_s)} in all, with {extractor}.",
        f"  Training does that once, in about {in_words(cpu_s)} of CPU time, shared among cores.",
        *dict.fromkeys(faults),
    ]


def warn_of_wrong_stride(corpus: Corpus, durations: Sequence[float | None]) -> None:
    if corpus.spec.stride_s and (
        mismatch := _mismatch(_timed(corpus, durations), corpus.spec.stride_s)
    ):
        logger.warning("%s", mismatch)


def in_words(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 3600:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.1f} hours" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"


def _timed(corpus: Corpus, durations: Sequence[float | None]) -> list[_Timed]:
    rows = zip(corpus.keys, corpus.lengths.tolist(), durations, strict=True)
    recorded = corpus.durations
    timed = [(video, length, stated or recorded.get(video)) for video, length, stated in rows]
    offset_s = corpus.spec.offset_s
    return [(video, length, end_s - offset_s) for video, length, end_s in timed if end_s]


def _implied_stride(timed: Sequence[_Timed]) -> float:
    return float(np.median([duration / rows for _, rows, duration in timed]))


def _mismatch(timed: Sequence[_Timed], stride_s: float) -> str | None:
    off = [
        f"{video} ({rows * stride_s:.1f} s of rows, duration {duration:.1f} s)"
        for video, rows, duration in timed
        if abs(rows * stride_s - duration) > max(2 * stride_s, 0.05 * duration)
    ]
    if not off:
        return None
    message = f"Rows × {stride_s:g} s misses {len(off)} of {len(timed)} durations: {some(off, 2)}."
    if len(off) > len(timed) / 2:
        message += f" They suggest --config.data.stride_s={_implied_stride(timed):.3g}."
    return message


_LISTED = 30
_SIMILAR = 0.85  # One slip in a word of seven letters.
_MOST_TAGS_PAIRED = 500  # Among more, comparing every pair would take minutes.
_MOST_COUNTED = 1000


def describe_files(data: DataOptions, labelled: Labelled[Any]) -> list[str]:
    """Lines on files without a row, rows without a file of their own, and groups."""
    lines = []
    placed: set[str] = set()
    for paths in filter(None, dict.fromkeys((data.features, data.test_features))):
        source, videos = FeatureSource(paths), labelled.videos(with_unused=True)
        keys = {video: key for video in videos if (key := source.find(video)) is not None}
        placed.update(keys)
        taken = set(keys.values())
        unlabelled = [key for key in source.ids if key not in taken]
        lines += _listed(f"Files without a row, in {source.description}", unlabelled)
        lines += _listed("Rows that name the same file", namesakes(keys))
    absent = [video for video in labelled.videos() if video not in placed]
    return (
        lines + _listed("Rows without a file, or with several that fit", absent) + _groups(labelled)
    )


def _groups(labelled: Labelled[Any]) -> list[str]:
    lines = []
    for name, records in (("Training", labelled.train), ("Test", labelled.test)):
        sizes = sorted(collections.Counter(groups_of(records).values()).items())
        lines += _listed(f"{name} groups, with their videos", [f"{g} ({n})" for g, n in sizes])
    return lines


def describe_near_duplicates(videos_by_tag: Mapping[str, int]) -> list[str]:
    """A line on the tags that differ only in case, punctuation, a plural or a slip."""
    tags = sorted(videos_by_tag)
    plain = [letters(tag) or tag for tag in tags]
    is_few = len(tags) <= _MOST_TAGS_PAIRED
    candidates = itertools.combinations(range(len(tags)), 2) if is_few else _one_slip_apart(plain)
    alike = ((tags[a], tags[b]) for a, b in candidates if _alike(plain[a], plain[b]))
    pairs = [
        f"{one!r} ({videos_by_tag[one]}) and {other!r} ({videos_by_tag[other]})"
        for one, other in itertools.islice(alike, _MOST_COUNTED + 1)
    ]
    title = "Near-duplicate tags, each its own class, with their videos"
    if len(pairs) > _MOST_COUNTED:
        return [f"{title} (over {_MOST_COUNTED:,}): {', '.join(pairs[:_LISTED])} and more"]
    return _listed(title, pairs)


def _one_slip_apart(words: Sequence[str]) -> Iterator[tuple[int, int]]:
    """In order, the pairs of positions whose words may differ by an ending, a letter or a swap."""
    holders = collections.defaultdict(list)
    for at, word in enumerate(words):
        for key in _keys(word):
            holders[key].append(at)
    for at, word in enumerate(words):
        others = {other for key in _keys(word) for other in holders[key] if other > at}
        yield from ((at, other) for other in sorted(others))


def _keys(word: str) -> set[int]:
    """Two words that are one slip apart have one of these in common."""
    forms = {word, *_inflected(word)}
    if len(word) > 3:
        forms |= {word[:at] + word[at + 1 :] for at in range(len(word))} | {"".join(sorted(word))}
    numbers = tuple(re.findall(r"\d+", word))
    return {hash((numbers, form)) for form in forms}  # A hash is smaller than a long tag.


def _inflected(word: str) -> list[str]:
    endings = ("s", "es", "ing", f"{word[-1]}ing")
    return [*(word + ending for ending in endings), f"{word.removesuffix('e')}ing"]


def _alike(one: str, other: str) -> bool:
    if abs(len(one) - len(other)) > 4:
        return False
    if re.findall(r"\d+", one) != re.findall(r"\d+", other):  # As in step1 and step2.
        return False
    short, long = sorted((one, other), key=len)
    if long in (short, *_inflected(short)):
        return True
    if len(short) > 3 and sorted(short) == sorted(long):
        return sum(a != b for a, b in zip(short, long, strict=True)) == 2  # Two letters swapped.
    matcher = difflib.SequenceMatcher(None, one, other)
    return matcher.quick_ratio() >= _SIMILAR and matcher.ratio() >= _SIMILAR


def _listed(title: str, names: Sequence[str]) -> list[str]:
    return [f"{title} ({len(names)}): {some(names, _LISTED)}"] if names else []
