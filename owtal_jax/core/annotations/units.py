"""Times that count frames or milliseconds: turning them into seconds, and noticing them."""

import dataclasses
import logging
import reprlib
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.records import Interval, Point, Query, Record, Segment, Video
from owtal_jax.core.errors import InputError

HOW_TO_GIVE_THE_RATE = "--config.data.fps=N (in evaluate and teach, --fps=N)"
SHORTEST_ACTION_S = 0.5  # Of the median segment.

_RATE_KEYS = ("fps", "frame_rate", "framerate")
_DURATION_KEYS = ("duration", "video_duration", "duration_second", "duration_seconds")
_FRAME_COUNT_KEYS = ("num_frames", "duration_frame", "total_frames", "frame_count")
_FAR = 2  # Public sets have many ends a little past the video's, but none this many times as late.

_log = logging.getLogger(__name__)


def frame_rate(value: Any, where: str) -> float:
    try:
        if 0.001 <= (rate := fields.seconds(value, where)) <= 100_000:
            return rate
    except InputError:
        pass
    raise InputError(f"{where}: {reprlib.repr(value)} is not a frame rate. Give one such as 25.")


def needed_rate(fps: float | None, where: object) -> float:
    if fps is None:
        raise InputError(
            f"{where} has a label for each frame, but no frame rate. "
            f"Give it with {HOW_TO_GIVE_THE_RATE}."
        )
    return fps


def stated_rate(entry: Mapping[str, Any]) -> float | None:
    """The rate in a JSON object. Files in seconds often hold a 0 or null there, and need none."""
    try:
        return frame_rate(_first(entry, _RATE_KEYS), "")
    except InputError:
        return None


def stated_duration(entry: Mapping[str, Any], where: str) -> float | None:
    """The seconds in a JSON object, or else its count of frames at its own rate."""
    if length := fields.duration(entry.get("duration"), f"{where}, duration"):
        return length
    if length := _usable(entry, _DURATION_KEYS[1:], where):
        return length
    if (rate := stated_rate(entry)) and (frames := _usable(entry, _FRAME_COUNT_KEYS, where)):
        return round(frames / rate, 6) or None
    return None


def _usable(entry: Mapping[str, Any], keys: Sequence[str], where: str) -> float | None:
    """These keys may be a file's own notes, or hold the -1 of a video that would not open."""
    try:
        return fields.duration(value := _first(entry, keys), where)
    except InputError:
        _log.warning("%s: %s is not used as its length.", where, reprlib.repr(value))
        return None


def states_seconds(entry: Mapping[str, Any]) -> bool:
    return _first(entry, _DURATION_KEYS) is not None


def in_seconds(
    records: list[Record],
    where: object,
    fps: float | None,
    stated: Mapping[str, float | None] = {},
    expects_frames: bool = False,
) -> list[Record]:
    """The records of a file whose times are bare numbers, which may count frames.

    Args:
        fps: The user's rate. It says that whole numbers are frames, as `expects_frames` does.
        stated: The file's own rate for each video, which comes before the user's. Many files in
            seconds state one, so it is used unasked only where the times overrun the videos.
    """
    rates = {record.video: stated.get(record.video) or fps for record in records}
    times = [time for record in records for span in _spans(record) for time in span]
    if not (times and any(rates.values())):
        return records
    are_whole = all(float(time).is_integer() for time in times)
    expects_frames = expects_frames and not _too_brief_as_frames(records, rates)
    if not (_overrun(records, {}) or (are_whole and (fps or expects_frames))):
        if fps:
            _log.warning("%s has times with fractions, so they are read as seconds.", where)
        elif are_whole and not any(record.duration_s for record in records):
            _log.warning(
                "%s states a frame rate, but its times are read as seconds. If they count frames, "
                "say so with %s.",
                *(where, HOW_TO_GIVE_THE_RATE),
            )
        return records
    if lacking := [r.video for r in records if not rates[r.video] and any(_spans(r))]:
        raise InputError(
            f"{where} counts frames, but states no frame rate for video {lacking[0]!r}. "
            f'Add its "fps", or give {HOW_TO_GIVE_THE_RATE}.'
        )
    used = sorted(set(filter(None, rates.values())))
    span = f"{used[0]:g}" + f" to {used[-1]:g}" * (len(used) > 1)
    _log.info("%s: times are read as frames, at %s a second.", where, span)
    return [divided(record, rates[record.video] or 1.0) for record in records]


def _too_brief_as_frames(records: Sequence[Record], rates: Mapping[str, float | None]) -> bool:
    lengths = [(b - a) / rate for r in records if (rate := rates[r.video]) for a, b in _spans(r)]
    return bool(lengths) and statistics.median(lengths) < SHORTEST_ACTION_S


def divided(record: Record, rate: float) -> Record:
    """With its times, but not its duration, turned from frames into seconds."""

    def both(start: float, end: float) -> Interval:
        return round(start / rate, 6), round(end / rate, 6)

    times: dict[str, Any]
    if isinstance(record, Query):
        times = {"moments": tuple(both(*pair) for pair in record.moments)}
    else:
        times = {
            "segments": tuple(Segment(*both(s.start_s, s.end_s), s.label) for s in record.segments),
            "ambiguous": tuple(both(*pair) for pair in record.ambiguous),
            "points": tuple(Point(round(p.time_s / rate, 6), p.label) for p in record.points),
        }
    return dataclasses.replace(record, **times)


def check_within(
    records: Sequence[Video | Query],
    where: object,
    lengths: Mapping[str, float | None] = {},
    doubt: str = "",
) -> None:
    """Refuses records most of whose times lie past their videos' ends.

    Args:
        lengths: Seconds by video. The shorter of that and a record's own duration counts, as the
            latter may be in frames too.
        doubt: A sentence on what else may be wrong, where those lengths rest on a setting.
    """
    if overrun := _overrun(records, lengths):
        raise InputError(
            f"{where}: {overrun}. The times look like frames or milliseconds, not seconds. Give "
            f"the frame rate with {HOW_TO_GIVE_THE_RATE}; for milliseconds, N is 1000."
            + f" {doubt}"
            * bool(doubt)
        )


def _overrun(records: Sequence[Video | Query], lengths: Mapping[str, float | None]) -> str | None:
    """In words, if most marks start after their video or end far past it."""
    marks = [
        (record.video, start, end, min(known))
        for record in records
        if (known := [*filter(None, (record.duration_s, lengths.get(record.video)))])
        for start, end in _spans(record)
    ]
    late = sum(start > length or end > _FAR * length for _, start, end, length in marks)
    far = next((mark for mark in marks if mark[2] > _FAR * mark[3]), None)
    if far is None or 2 * late <= len(marks):
        return None
    video, start, end, length = far
    if late == 1 and start <= length:  # One wrong end is a slip.
        return None
    when = f"{start:g}" + f" to {end:g}" * (start != end)
    return (
        f"{late:,} of {len(marks):,} times lie past the end of their video, such as {when} in "
        f"{video!r}, which lasts {length:g} s"
    )


def _spans(record: Video | Query) -> Iterator[Interval]:
    if isinstance(record, Query):
        yield from record.moments
    else:
        yield from ((segment.start_s, segment.end_s) for segment in record.segments)
        yield from ((p.time_s, p.time_s) for p in record.points if not p.is_clock)
        yield from record.ambiguous


def _first(entry: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((entry[key] for key in keys if entry.get(key) not in (None, "")), None)
