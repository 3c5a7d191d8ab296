"""Times that count frames or milliseconds: turning them into seconds, and noticing them."""

import dataclasses
import functools
import logging
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.options import (
    HOW_TO_GIVE_THE_RATE,
    LabelOptions,
    frame_rate,
    how_to_set,
)
from owtal_jax.core.annotations.records import Interval, Point, Query, Record, Segment, Video
from owtal_jax.core.errors import InputError

_RATE_KEYS = ("fps", "frame_rate", "framerate")
_DURATION_KEYS = ("duration", "video_duration", "duration_second", "duration_seconds")
_FRAME_COUNT_KEYS = ("num_frames", "duration_frame", "total_frames", "frame_count")
_FAR = 2  # Public sets have many ends a little past the video's, but none this many times as late.

_log = logging.getLogger(__name__)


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


def converted(
    records: list[Record],
    where: object,
    options: LabelOptions,
    stated: Mapping[str, float | None] = {},
    unit: str | None = None,
) -> list[Record]:
    """In seconds, the records of a file whose times are bare numbers.

    Args:
        stated: The file's own rate for each video. Many files in seconds state one too.
        unit: The format's own. Only a unit that the user names comes before it.
    """
    if (unit := options.unit or unit or options.bare_unit) == "seconds":
        return records

    def seconds(video: str, number: float) -> float:
        if not (options.unit or float(number).is_integer()):
            raise InputError(
                f"{where}: times are taken for {unit}, as there is a frame rate, but video "
                f"{video!r} has the time {number:g}. Say what they count with "
                f"{how_to_set('unit=seconds')}, unit=frames or unit=ms."
            )
        if unit == "ms" and (options.unit or not stated.get(video)):
            return round(number / 1000, 6)
        return options.seconds(video, number, str(where), stated.get(video))

    _log.info("%s: times are read as %s.", where, unit)
    return [_retimed(record, functools.partial(seconds, record.video)) for record in records]


def _retimed(record: Record, seconds: Callable[[float], float]) -> Record:
    def both(start: float, end: float) -> Interval:
        return seconds(start), seconds(end)

    times: dict[str, Any]
    if isinstance(record, Query):
        times = {"moments": tuple(both(*pair) for pair in record.moments)}
    else:
        times = {
            "segments": tuple(Segment(*both(s.start_s, s.end_s), s.label) for s in record.segments),
            "rejected": tuple(Segment(*both(s.start_s, s.end_s), s.label) for s in record.rejected),
            "ambiguous": tuple(both(*pair) for pair in record.ambiguous),
            "points": tuple(Point(seconds(p.time_s), p.label) for p in record.points),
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
            f"the frame rate with {HOW_TO_GIVE_THE_RATE}; for milliseconds, N is 1000. Where the "
            f"videos or the file give the rate, use {how_to_set('unit=frames')}. {doubt}".rstrip()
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
