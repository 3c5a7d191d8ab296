"""Copies of the videos that a browser cannot play as they are."""

import concurrent.futures
import os
import pathlib
import threading
from typing import NamedTuple

from owtal_jax.core.encoders import decoding
from owtal_jax.core.features.formats import video_files
from owtal_jax.core.presentation import cutting
from owtal_jax.core.storage import files

_PICTURES = {".mp4": ("h264", "vp9", "av1"), ".webm": ("vp8", "vp9", "av1")}
_PICTURES |= dict.fromkeys((".m4v", ".mov"), _PICTURES[".mp4"])
_SOUNDS = ("aac", "mp3", "mp3float", "opus", "vorbis", "flac")
_LATEST_START_S = 0.001  # Less than half a frame.
_COPY_VERSION = 2  # Raise it with any change to what a copy shows.


class Playable(NamedTuple):
    """A file whose clock starts at 0, or None while it is being made."""

    file: pathlib.Path | None
    duration_s: float


class Copies:
    """Made in the background, and kept in the cache."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._making: dict[pathlib.Path, concurrent.futures.Future[None]] = {}
        self._known: dict[tuple[pathlib.Path, str, bool], Playable] = {}

    def playable(self, video: pathlib.Path, must_copy: bool) -> Playable:
        """Remembers the answer, as a browser asks for a video in many ranges."""
        known = self._known.get(key := (video, video_files.stamp(video), must_copy))
        if not (known and known.file and known.file.exists()):
            known = self._known[key] = self._find(video, must_copy)
        return known

    def _find(self, video: pathlib.Path, must_copy: bool) -> Playable:
        length_s = decoding.duration_s(video)
        if not must_copy and _plays(video):
            return Playable(video, length_s)
        copy = files.cache_dir() / "playable" / f"{video_files.stamp(video)}-v{_COPY_VERSION}.mp4"
        with self._lock:
            if (making := self._making.get(copy)) and making.done():
                making.result()
                making = None
            if not making and not (os.path.exists(copy) and cutting.was_cut(copy)):
                making = self._making[copy] = _in_background(video, length_s, copy)
        return Playable(None if making else copy, length_s)


def _in_background(
    video: pathlib.Path, length_s: float, copy: pathlib.Path
) -> concurrent.futures.Future[None]:
    """An executor's thread would hold up Ctrl-C until a long video was done."""
    made = concurrent.futures.Future[None]()

    def make() -> None:
        try:
            with decoding.reading(video):
                cutting.cut(video, 0, length_s, copy)
            made.set_result(None)
        except Exception as error:
            made.set_exception(error)

    threading.Thread(target=make, daemon=True).start()
    return made


def _plays(video: pathlib.Path) -> bool:
    with decoding.opened(video) as (container, stream):
        codec = stream.codec_context
        sounds = [sound.codec_context for sound in container.streams.audio[:1]]
        return (
            codec.name in _PICTURES.get(video.suffix.lower(), ())
            and codec.pix_fmt in ("yuv420p", "yuvj420p")
            and all(sound and sound.name in _SOUNDS for sound in sounds)
            and abs(container.start_time or 0) / 1e6 < _LATEST_START_S
            and abs((stream.start_time or 0) * stream.time_base) < _LATEST_START_S
            # Browsers differ on whether they reflect a picture.
            and not decoding.is_mirrored(decoding.first_frame(video, container, stream))
        )
