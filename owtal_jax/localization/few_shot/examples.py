"""The input of teaching: marks from a file or from Python, and the videos that they are in."""

import collections
import dataclasses
import functools
import logging
import math
import numbers
import os
import pathlib
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from owtal_jax.core import annotations
from owtal_jax.core.annotations import LabelOptions, classes, units
from owtal_jax.core.annotations.ids import IdIndex, check_namesakes
from owtal_jax.core.annotations.records import Point, Segment, Video
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.features import clips, frames
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.storage import files

logger = logging.getLogger(__name__)


Inputs = files.PathLike | Sequence[files.PathLike] | Mapping[str, clips.Features] | clips.Inputs


def read(
    marks: files.PathLike | Iterable[Sequence[Any]],
    inputs: Inputs,
    spec: FeatureSpec,
    options: LabelOptions,
) -> list[Video]:
    options = dataclasses.replace(options, frames_of=_frames_of(inputs, spec))
    if isinstance(marks, str | os.PathLike):
        if isinstance(inputs, clips.Inputs) and inputs.durations:
            lengths = annotations.read_durations(inputs.durations)
            options = dataclasses.replace(options, durations=lengths)
        return annotations.read_videos([marks], options=options)
    segments, points = collections.defaultdict(list), collections.defaultdict(list)
    for mark in marks:
        match mark:
            case (str() | os.PathLike() as video, *times, str() as label) if _are_times(times):
                if len(times) == 2:
                    segments[os.fspath(video)].append(Segment(times[0], times[1], label.strip()))
                else:
                    points[os.fspath(video)].append(Point(times[0], label.strip()))
            case _:
                raise InputError(
                    f"The example {reprlib.repr(mark)} is neither (video, start_s, end_s, label) "
                    "nor (video, time_s, label)."
                )
    videos = [
        Video(video, segments=tuple(segments[video]), points=tuple(points[video]))
        for video in {**segments, **points}
    ]
    if options.fps:  # The rate can be meant for nothing else, so fractions are no slip.
        options = dataclasses.replace(options, unit=options.bare_unit)
    videos = units.converted(videos, "The examples", options)
    return classes.renamed(videos, classes.read_renames(options.rename))


def _frames_of(inputs: Inputs, spec: FeatureSpec) -> frames.FramesOf:
    """The inputs are listed only if the marks count frames."""

    @functools.cache
    def sources() -> Mapping[str, tuple[FeatureSource, str]]:
        if isinstance(inputs, Mapping):
            paths = {
                name: one for name, one in inputs.items() if isinstance(one, str | os.PathLike)
            }
            return {
                name: (own := FeatureSource([path]), own.ids[0]) for name, path in paths.items()
            }
        given = inputs if isinstance(inputs, clips.Inputs) else clips.Inputs(_paths(inputs))
        return {name: (source, name) for name, source in given.sources(spec).items()}

    index = functools.cache(lambda: IdIndex(sources()))
    return frames.finder(
        lambda video: index().only(video), lambda name: FeatureSource.frame_times(*sources()[name])
    )


def clips_of(
    videos: Sequence[Video],
    inputs: Inputs,
    spec: FeatureSpec,
) -> Iterator[clips.Clip]:
    """Each marked video's rows. The other inputs are never read."""
    readers: Mapping[str, Callable[[], clips.Clip]]
    if isinstance(inputs, Mapping):
        ids = _ids_among(videos, inputs)
        readers = {
            name: functools.partial(clips.one_clip, inputs[name], spec, None, None) for name in ids
        }
    else:
        given = inputs if isinstance(inputs, clips.Inputs) else clips.Inputs(_paths(inputs))
        sources = given.sources(spec)
        media = {name: own.videos.files[name] for name, own in sources.items() if own.videos}
        ids = _ids_among(videos, sources, media)
        readers = given.readers(spec, {name: sources[name] for name in ids})
    for name in ids:
        yield readers[name]()


def _paths(inputs: files.PathLike | Sequence[files.PathLike]) -> list[str]:
    try:
        return files.as_paths(inputs)
    except TypeError as error:
        raise InputError(
            'The inputs are not paths. Give an array under its video\'s name, as in {"gym": rows}.'
        ) from error


def _are_times(values: Sequence[Any]) -> bool:
    are_finite = all(isinstance(time, numbers.Real) and math.isfinite(time) for time in values)
    return len(values) in (1, 2) and are_finite


def _ids_among(
    videos: Sequence[Video], given: Mapping[str, Any], media: Mapping[str, pathlib.Path] = {}
) -> list[str]:
    index = IdIndex(given, media)
    found = {video.id: index.only(video.id) for video in videos}
    if missing := [video for video, name in found.items() if name is None]:
        raise InputError(
            f"The examples are in {some(missing)}, but the inputs are {some(given, 3)}. "
            "Give each marked video once."
        )
    check_namesakes({video: name for video, name in found.items() if name}, "the inputs")
    if unused := given.keys() - found.values():
        logger.info("Not read, as they have no marks: %s.", some(sorted(unused), 3))
    return [name for name in found.values() if name is not None]
