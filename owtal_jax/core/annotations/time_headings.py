"""The headings under which a table gives times, durations and frame rates, by their unit."""

from collections.abc import Sequence

from owtal_jax.core.annotations import tables
from owtal_jax.core.annotations.table_columns import keys

SECONDS, MILLISECONDS, FRAMES = "seconds", "milliseconds", "frames"

_OTHER_UNITS = {
    MILLISECONDS: ("ms", "msec", "msecs", "millis", "millisecond", "milliseconds", "in ms"),
    FRAMES: ("frame", "frames", "frame number", "frame no", "frame index", "frame idx", "frame id"),
}


def _spellings(*words: str) -> tuple[str, ...]:
    forms = ["{}", "{} time", "{} timestamp", "{} ts", "{} at", "{} point"]
    forms += ("time {}", "timestamp {}", "t {}", "sec {}", "seconds {}")
    things = ("segment", "seg", "action", "event", "behavior", "behaviour", "moment", "label")
    forms += tuple(f"{thing} {{}}{time}" for thing in things for time in ("", " time"))
    return tuple(form.format(word) for form in forms for word in words)


def _by_unit(bases: Sequence[str], *frames: str) -> dict[str, tuple[str, ...]]:
    found = {SECONDS: tables.in_seconds(*bases)}
    for unit, names in _OTHER_UNITS.items():
        found[unit] = tuple(f"{base} {name}" for base in bases for name in names)
        found[unit] += tuple(f"{names[0]} {base}" for base in bases)
    return found | {FRAMES: (*found[FRAMES], *frames)}


# These mean times whatever they hold. The further ones do only if they hold times.
_STARTS = ("start", "start time", "begin", "begin time", "time start", "t start", "onset", "from")
_ENDS = ("end", "end time", "stop", "stop time", "time end", "t end", "finish", "offset", "to")
_FURTHER_STARTS = (*_spellings("start", "begin", "onset"), "starting time", "beginning", "started")
_FURTHER_STARTS += ("time from", "from time", "time in", "in point", "in time", "tmin")
_FURTHER_ENDS = (*_spellings("end", "stop", "offset", "finish"), "ending time", "ending", "ended")
_FURTHER_ENDS += ("time to", "to time", "time out", "out point", "out time", "tmax", "until")
_POINTS = (
    *("time", "timestamp", "point time", "event time", "point"),
    *("moment", "instant", "at", "t"),
)

START = _by_unit((*_STARTS, *_FURTHER_STARTS), "first frame", "starting frame")
END = _by_unit((*_ENDS, *_FURTHER_ENDS), "last frame", "ending frame")
TIME = _by_unit(_POINTS, *(name for name in _OTHER_UNITS[FRAMES] if name != "frames"))
DURATION = _by_unit(tables.LENGTHS, "num frames", "n frames", "total frames", "frame count")
FPS = ("fps", "frame rate", "video fps", "frames per second", "video frame rate", "frame rate fps")

SURE = keys(*tables.in_seconds(*_STARTS, *_ENDS))
NO_UNIT = keys(*_STARTS, *_ENDS, *_FURTHER_STARTS, *_FURTHER_ENDS, *_POINTS)
BARE_LENGTHS = keys(*tables.LENGTHS)
FURTHER = NO_UNIT - SURE  # Which may as well be tags, as is "time out".
