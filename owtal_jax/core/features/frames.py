"""Finds the frames of an annotated video, among the videos or extracted features at hand."""

import functools
import pathlib
from collections.abc import Callable, Mapping

import numpy as np

from owtal_jax.core import suffixes
from owtal_jax.core.annotations.ids import IdIndex, without_extension
from owtal_jax.core.annotations.options import FrameTimes
from owtal_jax.core.encoders.frames import frame_times
from owtal_jax.core.storage import files, pickles

FramesOf = Callable[[str], FrameTimes | None]


def finder(find: Callable[[str], str | None], read: FramesOf) -> FramesOf:
    """Reads each video once. Times are whole microseconds, as a run's predictions store them."""

    @functools.cache
    def frames_of(video: str) -> FrameTimes | None:
        times = None if (key := find(video)) is None else read(key)
        return None if times is None else np.round(times * 1e6) / 1e6

    return frames_of


def among(videos: Mapping[str, pathlib.Path]) -> FramesOf:
    return finder(IdIndex(videos, videos).only, lambda video: frame_times(videos[video]))


def under(where: files.PathLike) -> FramesOf:
    """Of one video, or those at any depth of a folder."""
    with pickles.reading(path := pathlib.Path(where).expanduser()):
        found = [file for file in files.find_files(path) if file.suffix.lower() in suffixes.VIDEO]
    folder = path if path.is_dir() else path.parent
    return among({without_extension(str(file.relative_to(folder))): file for file in found})
