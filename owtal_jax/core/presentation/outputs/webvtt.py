"""WebVTT subtitles, which show each span's label while it lasts in any player."""

import functools
import html
import logging
import os
import re
from collections.abc import Sequence

from etils import epath

from owtal_jax.core.errors import InputError, some
from owtal_jax.core.presentation.outputs.spans import Span, VideoSpans
from owtal_jax.core.storage import files, receipts

# Of the surrogates, only those that stand for a byte of a name that is not UTF-8 can be written.
_UNFIT_FOR_A_FILE_NAME = re.compile(r'[\x00-\x1f%/\\:*?"<>|\ud800-\udc7f\udd00-\udfff]')

logger = logging.getLogger(__name__)


def write(path: files.PathLike, videos: Sequence[VideoSpans]) -> None:
    """A track belongs to one video, so for several `found.vtt` becomes `found.<video>.vtt`."""
    if len(videos) == 1:
        _write_track(path, videos[0])
        return
    tracks = {_own_path(path, video.id): video for video in videos}
    for target, video in tracks.items():
        if not receipts.is_replaceable(target, functools.partial(_is_track_of, video)):
            raise InputError(f"A video's track would replace {target}. Give another --output.")
    for target, video in tracks.items():
        with receipts.issuing(target):
            _write_track(target, video)
    if tracks:
        logger.info("Wrote a track for each video: %s.", some(tracks, 3))


def tracks_beside(path: str) -> list[epath.Path]:
    """The existing files that `write` may take for videos' tracks, if this is a .vtt path."""
    file = files.open_path(path)
    if file.suffix.lower() != ".vtt":
        return []
    beside = file.parent.glob(f"*.*{file.suffix}")
    return [track for track in beside if track.name.startswith(f"{file.stem}.")]


def _write_track(path: files.PathLike, video: VideoSpans) -> None:
    cues = map(_cue, sorted(video.spans, key=lambda span: span.start_s))
    files.write_bytes(path, _encoded([_heading(video), *cues]))


def _is_track_of(video: VideoSpans, path: files.PathLike) -> bool:
    return files.read_bytes(path).startswith(_encoded([_heading(video)]))


def _encoded(blocks: Sequence[str]) -> bytes:
    return ("\n\n".join(blocks) + "\n").encode(errors="replace")


def _heading(video: VideoSpans) -> str:
    return f"WEBVTT\n\nNOTE {_text(video.id)}"


def _own_path(path: files.PathLike, video_id: str) -> str:
    stem, _, extension = os.fspath(path).rpartition(".")
    name = _UNFIT_FOR_A_FILE_NAME.sub(lambda unfit: f"%{ord(unfit[0]):02X}", video_id)
    room = files.MAX_NAME_BYTES - len(os.fsencode(f"{os.path.basename(stem)}..{extension}"))
    if len(encoded := os.fsencode(name)) > room:  # The digest keeps such names apart.
        mark = f"~{files.digest(encoded, 8)}"
        name = files.clipped(name, room - len(mark)) + mark
    return f"{stem}.{name}.{extension}"


def _cue(span: Span) -> str:
    start = max(round(1000 * span.start_s), 0)
    end = max(round(1000 * span.end_s), start + 1)  # A cue may not be empty.
    return f"{_clock(start)} --> {_clock(end)}\n{_text(span.label)} ({span.score:.3g})"


def _clock(milliseconds: int) -> str:
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}"


def _text(text: str) -> str:
    """On one line and without tags or arrows, so that it cannot end a cue or start one."""
    return html.escape(" ".join(text.split()), quote=False)
