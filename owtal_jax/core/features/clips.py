"""The input of prediction: videos from arrays or files, prepared as a saved model expects."""

import argparse
import contextlib
import dataclasses
import functools
import logging
import os
import pathlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Union

import numpy as np
from jaxtyping import Float

from owtal_jax.core import annotations
from owtal_jax.core.annotations.ids import match_predicted
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.features.formats import NothingToReadError, notices
from owtal_jax.core.features.formats.arrays import as_lazy
from owtal_jax.core.features.formats.video_files import VideoFiles
from owtal_jax.core.features.layouts import Layout
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.storage.files import PathLike
from owtal_jax.core.timebase import Timebase, is_same_stride

Features = Union[np.ndarray, PathLike, Sequence[PathLike], "Clip"]

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Clip:
    """One video, ready for a network. `media` is the video file, if the input was one."""

    name: str
    rows: Float[np.ndarray, "T D"]
    timebase: Timebase
    media: pathlib.Path | None = None

    @classmethod
    def of(
        cls,
        name: str,
        stored: Float[np.ndarray, "T stored"],
        spec: FeatureSpec,
        stride_s: float | None,
        duration_s: float | None,
        offset_s: float | None = None,
    ) -> "Clip":
        """A stride, duration or offset that the caller gives replaces the model's."""
        if stride_s is not None and duration_s is not None:
            raise InputError("Give a stride or a duration, not both.")
        if stride_s is None and duration_s is None:
            stride_s = spec.stride_s
        rows = spec.prepare(stored, name)
        if fault := spec.scale_fault(stored):
            logger.warning(
                "%s: %s. Its answers mean little unless these are the same kind of features, "
                "normalized in the same way.",
                *(name, fault),
            )
        offset_s = spec.offset_s if offset_s is None else offset_s
        return cls(name, rows, Timebase.of(len(rows), stride_s, duration_s, name, offset_s))

    @classmethod
    def read(
        cls,
        name: str,
        source: FeatureSource,
        video: str,
        spec: FeatureSpec,
        stride_s: float | None,
        duration_s: float | None,
        offset_s: float | None = None,
    ) -> "Clip":
        """Extracted features bring their own times, and must be those that the model knows."""
        if duration_s is not None and (source.videos or source.record(video)):
            raise InputError(f"{name} brings its own duration. Do not give one.")
        if offset_s and (source.videos or source.record(video)):
            raise InputError(f"{name} has its first row at the start. Do not give an offset.")
        if (record := source.record(video)) is None:
            if stride_s is None and duration_s is None:
                stride_s = _stated_stride(source, video, spec)
            return cls.of(name, source.read(video), spec, stride_s, duration_s, offset_s)
        spec = spec.reading(made := record.extractor)
        if spec.extractor and made != (expected := _extractor(spec, stride_s, name)):
            raise InputError(
                f"{name} has features of {made}, but the model expects those of {expected}. "
                f"Give the video itself, or extract it with {expected.flags}."
            )
        rows = spec.prepare(source.read(video), f"{name}, from {made},")
        timebase = Timebase.of(len(rows), made.stride_s, record.duration_s, name)
        return cls(name, rows, timebase, source.videos.files[video] if source.videos else None)


def one_clip(
    features: Any,
    spec: FeatureSpec,
    stride_s: float | None,
    duration_s: float | None,
    offset_s: float | None = None,
) -> Clip:
    """One video from an array, a video or feature file, or two files for two streams."""
    if isinstance(features, Clip):
        return features
    paths = features if isinstance(features, list | tuple) and features else [features]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        name = "The features"
        layout = Layout(name, width=sum(spec.source_widths))
        ((array, _),) = layout.arrange([(as_lazy(features, name), name)])
        return Clip.of(name, array.read(name), spec, stride_s, duration_s, offset_s)
    source = _open(paths, spec, stride_s)
    if len(source.ids) > 1:
        raise InputError(f"{source.description} holds {len(source.ids)} videos; give one.")
    return Clip.read(
        source.description, source, source.ids[0], spec, stride_s, duration_s, offset_s
    )


@dataclasses.dataclass(frozen=True)
class Inputs:
    """The videos that a `predict` command names, and how their rows become seconds."""

    paths: Sequence[str]
    stride_s: float | None = None
    duration_s: float | None = None
    durations: str | None = None
    offset_s: float | None = None

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "inputs",
            nargs="+",
            metavar="INPUT",
            help="a video, a feature file, or a folder of either; RGB,FLOW for two streams",
        )
        add = parser.add_mutually_exclusive_group().add_argument
        add("--stride_s", type=float, help="seconds between rows (default: the model's)")
        add("--duration_s", type=float, help="the time that the rows span evenly")
        add("--durations", metavar="FILE", help="the same for each of several videos")
        parser.add_argument(
            "--offset_s", type=float, help="when the first row starts (default: the model's)"
        )

    @classmethod
    def from_flags(cls, flags: argparse.Namespace) -> "Inputs":
        return cls(flags.inputs, flags.stride_s, flags.duration_s, flags.durations, flags.offset_s)

    @property
    def files(self) -> list[str | None]:
        return [self.durations, *(path for text in self.paths for path in _streams(text))]

    def check(self, may_be_empty: bool = False) -> None:
        """Finds a wrong path before a model is loaded."""
        for path in (path for text in self.paths for path in _streams(text)):
            with contextlib.suppress(*[NothingToReadError] * may_be_empty):
                FeatureSource([path]).close()

    def sources(self, spec: FeatureSpec, skip_empty: bool = False) -> dict[str, FeatureSource]:
        """What holds each video, by its id. `skip_empty` passes over paths that are gone too."""
        sources: dict[str, FeatureSource] = {}
        for paths in map(_streams, self.paths):
            if skip_empty and not all(os.path.lexists(os.path.expanduser(p)) for p in paths):
                continue
            try:
                source = _open(paths, spec, self.stride_s)
            except NothingToReadError:
                if skip_empty:
                    continue
                raise
            if twice := sources.keys() & set(source.ids):
                raise InputError(
                    f"The inputs hold {some(sorted(twice))} twice. Rename one or, if they are two "
                    "streams of one video, join their paths with a comma."
                )
            sources |= dict.fromkeys(source.ids, source)
        if self.duration_s is not None and len(sources) > 1:
            raise InputError(
                f"--duration_s is for one video, not {len(sources)}. Use --durations=FILE."
            )
        return sources

    def readers(
        self, spec: FeatureSpec, sources: Mapping[str, FeatureSource] | None = None
    ) -> dict[str, Callable[[], Clip]]:
        """A function that reads each video, or each of these `sources`, by its id."""
        durations = annotations.read_durations(self.durations) if self.durations else {}
        sources = self.sources(spec) if sources is None else sources
        keys = match_predicted(durations, sources, "the inputs")
        listed = {video: row for row, video in keys.items()}
        video_files = [(source.videos, video) for video, source in sources.items() if source.videos]

        @functools.cache
        def extract_all() -> None:
            with contextlib.suppress(InputError):  # It is raised again for each video it concerns.
                VideoFiles.extract_together(video_files)

        def read(source: FeatureSource, video: str) -> Clip:
            duration_s = self.duration_s
            if self.durations:
                if (key := listed.get(video)) is None:
                    raise InputError(f"{self.durations} has no duration for {video}. Add it.")
                duration_s = durations[key]
            if source.videos and duration_s is None:
                extract_all()
            return Clip.read(video, source, video, spec, self.stride_s, duration_s, self.offset_s)

        return {video: functools.partial(read, source, video) for video, source in sources.items()}


def check_encoded(is_own: bool, *times_s: float | None) -> None:
    """Refuses a video that another predictor encoded, or times that it is too late for."""
    if not is_own:
        raise InputError("Another model encoded this video. Encode it with the one that is asked.")
    if any(time_s is not None for time_s in times_s):
        raise InputError(
            "The video is encoded already. Give its stride, duration or offset to `encode`."
        )


def _streams(text: str) -> list[str]:
    return [text] if os.path.exists(text) else text.split(",")


def _open(paths: Sequence[PathLike], spec: FeatureSpec, stride_s: float | None) -> FeatureSource:
    width = None if spec.extractor else sum(spec.source_widths)
    return FeatureSource(paths, lambda: _extractor(spec, stride_s, str(paths[0])), width)


def _stated_stride(source: FeatureSource, video: str, spec: FeatureSpec) -> float | None:
    """That of the video's timestamps, where it is not the model's."""
    stated_s = source.stride_s(video)
    if stated_s is None or spec.stride_s is None:
        return stated_s
    if is_same_stride(stated_s, spec.stride_s):
        return None
    notices.once(
        (source.description, "stride"),
        f"{source.description}: the timestamps of {video} are {stated_s:g} s apart, and the model "
        f"was trained on rows of {spec.stride_s:g} s. Each video's timestamps give its times.",
    )
    return stated_s


def _extractor(spec: FeatureSpec, stride_s: float | None, where: str) -> Extractor:
    if spec.extractor is None:
        raise InputError(
            f"{where} is video, but the model expects {spec.expected} that another program "
            "extracted. Give such features, or train a model on a folder of videos."
        )
    if stride_s is None:
        return spec.extractor
    return dataclasses.replace(spec.extractor, stride_s=float(stride_s))
