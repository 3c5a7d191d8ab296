"""`Library`: videos that are encoded once, and then searched by a sentence or by an example."""

import dataclasses
import logging
import math
import numbers
import os
import pathlib
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from grounding_jax.grounding.library import index, moments, questions
from grounding_jax.grounding.models import zero_shot
from grounding_jax.grounding.predictor import EncodedVideo, Grounder, ZeroShotGrounder
from owtal_jax.core import intervals, progress
from owtal_jax.core.annotations.ids import IdIndex
from owtal_jax.core.encoders import batching, pretrained
from owtal_jax.core.encoders.extractor import DEFAULT_STRIDE_S
from owtal_jax.core.encoders.phrases import unit
from owtal_jax.core.errors import InputError, suggest
from owtal_jax.core.features import clips
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.storage import files
from owtal_jax.core.timebase import Timebase

TOP = 10
GOOD_SCORE = 0.5
_DUPLICATE_IOU = 0.5
_ROUNDING_S = 0.05  # A player may show a duration that is a little too long.

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Match:
    """A moment of one of a library's videos.

    Attributes:
        video: Its id, as in a label table: the file's stem, with its folders if the stem recurs.
        score: From 0 to 1, on one scale for all videos.
        is_good: Whether the score is at least 0.5. If none is, nothing matches well.
    """

    video: str
    start_s: float
    end_s: float
    score: float
    is_good: bool


@dataclasses.dataclass(frozen=True)
class _Video:
    stamp: str
    media: pathlib.Path | None
    entry: index.Entry
    encoded: EncodedVideo | None  # For a trained model.


class Library:
    """Ranks moments across many videos. Threads may search it while another refreshes it.

    Args:
        paths: Videos, feature files, or folders of either. A folder may be empty for now.
        model: "zero-shot", "zero-shot:ENCODER", a trained model's directory, or a `Grounder`.

    Example:
        >>> library = grounding_jax.Library("videos/")
        >>> for match in library.search("a dog runs on the beach", top=5):
        ...     print(match.video, match.start_s, match.end_s, match.is_good)
    """

    def __init__(
        self,
        paths: files.PathLike | Sequence[files.PathLike] | clips.Inputs,
        model: files.PathLike | Grounder = zero_shot.NAME,
    ) -> None:
        if is_command := isinstance(paths, clips.Inputs):
            self._inputs = paths
        else:
            self._inputs = clips.Inputs(files.as_paths(paths))
        self._inputs.check(may_be_empty=not is_command)
        self._grounder = grounder = model if isinstance(model, Grounder) else _load(model)
        self._reader = None
        if isinstance(grounder, ZeroShotGrounder):
            self._reader = questions.SentenceReader(grounder.rule)
        self._index = index.Index(self._reader.baselines if self._reader else _no_baselines)
        self._videos: Mapping[str, _Video] = {}
        self._failures: Mapping[str, InputError] = {}
        self._refreshing = threading.Lock()
        self.refresh()

    @property
    def failures(self) -> dict[str, str]:
        """What is wrong with each video that the last refresh could not read, by its id."""
        return {name: str(error) for name, error in self._failures.items()}

    def refresh(self) -> None:
        """Encodes new and changed videos, tries bad ones again, and forgets those that are gone."""
        with self._refreshing:
            spec, videos, failures = self._grounder._features, {}, {}
            sources, stamps = self._inputs.sources(spec, skip_empty=True), {}
            for name, source in sources.items():
                try:
                    stamps[name] = source.stamp([name])
                except InputError as error:
                    failures[name] = error
                if (known := self._videos.get(name)) and known.stamp == stamps.get(name):
                    videos[name] = known
            new: dict[str, FeatureSource] = {n: sources[n] for n in stamps if n not in videos}
            readers = self._inputs.readers(spec, new)
            for name, read in progress.track(readers.items(), "Indexing", "video"):
                try:
                    videos[name] = self._add(read(), stamps[name])
                except InputError as error:
                    failures[name] = InputError(str(error))  # A traceback would keep the rows.
            for source in set(sources.values()):
                source.close()
            for failure in failures.values():
                logger.warning("%s", failure)
            self._videos, self._failures = dict(sorted(videos.items())), failures

    def search(self, text: str, top: int = TOP) -> list[Match]:
        """The `top` moments that best fit a sentence, best first."""
        check_top(top)
        if not isinstance(text, str):
            raise InputError("The query must be one sentence, as text.")
        zero_shot.check_has_words(text)
        videos = self._videos
        if self._reader:
            return self._ranked(videos, self._reader.question(text), top)
        sentences, found = self._grounder._read([text]), []
        for name, video in videos.items():
            assert video.encoded
            (answer,) = self._grounder._ask(video.encoded, sentences)
            found += [_match(name, *row) for row in _distinct(answer.ranked)]
        return sorted(found, key=lambda match: -match.score)[:top]

    def like(
        self, video: files.PathLike, start_s: float, end_s: float, top: int = TOP
    ) -> list[Match]:
        """The `top` moments that look most like an example, best first, without the example.

        Args:
            video: A video of the library, by its id or its file, or any other video's file.
        """
        check_top(top)
        start_s, end_s = check_span(start_s, end_s)
        videos, path = self._videos, os.fspath(video)
        if (name := self._find(videos, path)) is None:
            stride_s, offset_s = self._inputs.stride_s, self._inputs.offset_s
            clip = clips.one_clip(path, self._grounder._features, stride_s, None, offset_s)
            start, end = _rows_of(clip.timebase, start_s, end_s, path)
            example = self._vectors(clip)[start:end]
        else:
            start, end = _rows_of(videos[name].entry.timebase, start_s, end_s, path)
            example = self._index.rows(videos[name].entry, start, end)
        if not videos:
            return []
        question = questions.likeness(example, index.mean_row([v.entry for v in videos.values()]))
        return self._ranked(videos, question, top, without=(name, start, end))

    def _add(self, clip: clips.Clip, stamp: str) -> _Video:
        encoded = None if self._reader else self._grounder.encode(clip)
        entry = self._index.add(self._vectors(clip), clip.timebase)
        return _Video(stamp, clip.media, entry, encoded)

    def _vectors(self, clip: clips.Clip) -> index.Rows:
        return self._grounder._encode(clip.rows) if self._reader else unit(clip.rows)

    def _find(self, videos: Mapping[str, _Video], path: str) -> str | None:
        """A video's id; None for a file from elsewhere, even if it shares a name with one."""
        if path in videos:
            return path
        if (file := pathlib.Path(path).expanduser()).is_file():
            own = {v.media.resolve(): name for name, v in videos.items() if v.media}
            if own or file.suffix.lower() not in (".npy", ".npz"):
                return own.get(file.resolve())
            return IdIndex(videos).find(path)
        if (name := IdIndex([*videos, *self._failures]).find(path)) is None:
            raise InputError(
                f"The example's video {path} is neither a file nor in the library. "
                + suggest(path, videos)
            )
        if name not in videos:
            raise InputError(str(self._failures[name]))
        return name

    def _ranked(
        self,
        videos: Mapping[str, _Video],
        question: index.Question,
        top: int,
        without: tuple[str | None, int, int] = (None, 0, 0),
    ) -> list[Match]:
        if not videos:
            return []
        names, entries, found = list(videos), [video.entry for video in videos.values()], []
        sketches = [entry.sketched(question) for entry in entries]
        usual = float(np.concatenate(sketches).mean())
        variance = 1 - float(np.square(index.mean_row(entries)).sum())
        for position, start, end in index.shortlist(entries, sketches, 2 * top):
            name, entry = names[position], entries[position]
            rows = self._index.rows(entry, start, end)
            scores = question.score(rows @ question.directions, entry.baselines[start:end])
            scores = moments.smoothed(scores, rows, entry.timebase.stride_s, variance)
            if name == without[0]:
                scores[max(without[1] - start, 0) : max(without[2] - start, 0)] = -np.inf
            for first, last, logit in moments.best(scores, usual, entry.timebase.stride_s, top):
                found.append((logit, name, start + first, start + last))
        matches = []
        # By logit, as the scores of sure matches all round to 1.
        for logit, name, *bounds in sorted(found, key=lambda moment: -moment[0])[:top]:
            start_s, end_s = videos[name].entry.timebase.seconds(np.array(bounds))
            score = 0.5 + math.tanh((logit - question.discount(usual)) / 2) / 2
            matches.append(_match(name, start_s, end_s, score))
        return matches


def check_top(top: Any) -> None:
    if not isinstance(top, numbers.Integral) or int(top) < 1:
        raise InputError(f"top is {top!r}. Give the number of matches to list, at least 1.")


def check_span(start_s: Any, end_s: Any) -> tuple[float, float]:
    are_numbers = all(isinstance(time, numbers.Real) for time in (start_s, end_s))
    if not (are_numbers and 0 <= start_s < end_s):
        raise InputError(
            f"The example is from {start_s} to {end_s}. Give seconds, with 0 ≤ start < end."
        )
    return float(start_s), float(end_s)


def _load(model: files.PathLike) -> Grounder:
    name, _, encoder = os.fspath(model).partition(":")
    if not (isinstance(model, str) and name == zero_shot.NAME):
        return Grounder.load(model)
    encoder = encoder or pretrained.SIGLIP2
    batching.with_text(found := pretrained.find(encoder))  # Before its weights are downloaded.
    # An encoder of clips takes the stride of training, and so shares the cached features.
    sees_clips = found.frames_per_clip > 1
    stride_s = DEFAULT_STRIDE_S if sees_clips else zero_shot.STRIDE_S
    return ZeroShotGrounder(zero_shot.ZeroShot(encoder, stride_s))


def _no_baselines(rows: index.Rows) -> index.Values:
    return np.zeros(len(rows), np.float32)


def _rows_of(timebase: Timebase, start_s: float, end_s: float, video: str) -> tuple[int, int]:
    if start_s >= timebase.duration_s or end_s > timebase.duration_s + _ROUNDING_S:
        raise InputError(
            f"The example from {start_s:g} to {end_s:g} s is outside {video}, which lasts "
            f"{timebase.duration_s:g} s. Give times within it."
        )
    start, end = timebase.rows(np.array([start_s, end_s]))
    # The rows whose middles it holds, or else the one that holds its middle.
    if (first := math.ceil(start - 0.5)) < (last := math.ceil(end - 0.5)):
        return first, last
    return int((start + end) / 2), int((start + end) / 2) + 1


def _distinct(ranked: np.ndarray) -> list[np.ndarray]:
    """A trained model offers one moment with several bounds, of which the surest is kept."""
    kept: list[np.ndarray] = []
    for row in ranked[np.argsort(-ranked[:, 2], kind="stable")]:
        if all(intervals.iou(row[:2], other[:2]) < _DUPLICATE_IOU for other in kept):
            kept.append(row)
    return kept


def _match(video: str, start_s: float, end_s: float, score: float) -> Match:
    score = round(float(score), 6)
    return Match(video, float(start_s), float(end_s), score, score >= GOOD_SCORE)
