"""Reads a table's columns of times, be they seconds, milliseconds or frames."""

import fractions
import logging
import math
import re
import statistics
from collections.abc import Iterable, Sequence

from owtal_jax.core.annotations import fields, tables, times, units
from owtal_jax.core.annotations.records import Interval
from owtal_jax.core.annotations.table_columns import Columns
from owtal_jax.core.annotations.time_headings import (
    BARE_LENGTHS,
    DURATION,
    END,
    FPS,
    FRAMES,
    MILLISECONDS,
    NO_UNIT,
    SECONDS,
    START,
    SURE,
    TIME,
)
from owtal_jax.core.errors import InputError

_MINUTES = re.compile(r"(start|begin|onset)(time)?(min|mins|minutes?)")
_SOUNDS_LIKE_A_TIME = re.compile(r"start|begin|onset|offset|stop|end$|^end|time|frame")
_RANGE = re.compile(r"[\[(]*[\d:.]+\s*(?:[-\u2013,]|to|-->)\s*[\d:.]+[\])]*")
# As in 20240301, or Unix time since 2001, which is longer than any video even in milliseconds.
_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d|[1-9]\d{9,}([.,]\d*)?")
_LONG_VIDEO_S = 4 * 3600

Times = list[float | None]

_log = logging.getLogger(__name__)


class TimeColumns:
    """Takes a table's times, in seconds. `fps` is the rate of videos whose rows state none."""

    def __init__(self, columns: Columns, videos: Sequence[str], fps: float | None) -> None:
        self._columns, self._table, self._videos, self._fps = columns, columns.table, videos, fps
        self._has_frames = self._has_counts = False
        self.has_clocks = False  # Whether the points are written like 14:32.

    def bounds(self) -> list[Interval | None]:
        """Each row's start and end, from the first pair of columns in which it has them."""
        found: list[Interval | None] = [None] * len(self._table.rows)
        pairs = self._pairs()
        self._refuse_minutes(pairs[0][1] if pairs else None)
        if not pairs:
            self._refuse_half_a_pair()
        for unit, *pair in pairs:
            cells = [_unless(found, self._columns.cells(at)) for at in pair]
            if any(found) and not any(map(any, cells)):
                continue
            if unit == SECONDS and all(other != FRAMES for other, _, _ in pairs):
                unit = self._unit_of(pair, cells)
            starts, ends = self._seconds(unit, pair[0], *cells)
            for at, role in zip(pair, ("start", "end"), strict=True):
                self._columns.take(f"{role} in {unit}", at)
            rows = zip(found, self._table.places, starts, ends, strict=True)
            found = [span or _bounds(where, start, end) for span, where, start, end in rows]
        return found

    def points(self, bounds: Sequence[Interval | None]) -> Times:
        """Each row's `time`. A column that mostly holds something else is left alone."""
        for unit, names in TIME.items():
            at = self._columns.find(names)
            if at is None or self._dates_the_videos(at, self._video_lengths(bounds)):
                continue
            if unit == SECONDS:
                self._warn_of_both(bounds, at)
                if not self._columns.values(at):  # As in a table from the review page.
                    self._columns.take(f"time in {unit}", at)
            if not any(cells := _unless(bounds, self._columns.cells(at))):
                continue
            if unit == FRAMES and not self._has_rate():
                self._columns.doubts[at] = "frames are points only if data.fps gives their rate"
                continue
            if not _mostly_times(cells):
                stray = next(cell for cell in cells if cell and not times.is_time(cell))
                self._columns.doubts[at] = f"{stray[:40]!r} is not a time, so no points are marked"
                continue
            self.has_clocks = all(":" in cell for cell in cells if cell)
            unit = self._unit_of([at], [cells]) if unit == SECONDS else unit
            self._columns.take(f"time in {unit}", at)
            return self._seconds(unit, at, cells)[0]
        return [None] * len(bounds)

    def durations(self, bounds: Sequence[Interval | None], points: Times) -> Times:
        """Each row's video's length."""
        for unit, names in DURATION.items():
            if (at := self._columns.find(names)) is None:
                continue
            cells = self._columns.cells(at)
            if not any(cells) or (unit != SECONDS and not _mostly_times(cells)):
                continue
            if unit == FRAMES and not self._has_frames:
                continue
            if unit != SECONDS and varies(self._videos, map(times.or_none, cells)):
                self._columns.doubts[at] = "it differs within a video, so is not the video's length"
                continue
            readings = [unit, FRAMES] if self._has_frames else [unit]
            lengths = [self._seconds(reading, at, cells)[0] for reading in readings]
            # A count of frames may include the last.
            slack = 1 / min(self._rates(at, cells), default=1) if self._has_frames else 0
            if any(_measure_the_segments(own, bounds, slack) for own in lengths):
                self._columns.notes[at] = "the durations are the segments', not the videos'"
                continue
            if _measure_the_events(lengths[0], points, self._videos):
                self._columns.doubts[at] = "if these are the events' lengths, give start and end"
                continue
            if self._has_frames and unit == SECONDS:
                ends = [span[1] if span else p for span, p in zip(bounds, points, strict=True)]
                self._refuse_unclear_lengths(at, ends, lengths[1])
            self._columns.take(f"the video's duration in {unit}", at)
            return lengths[0]
        return [None] * len(bounds)

    def warn_of_an_idle_rate(self) -> None:
        """Call it last, in a table that gave times."""
        if self._fps and not self._has_counts:
            _log.warning(
                "%s: the times are in seconds, by their headings or their form, so fps=%g is not "
                "used for them.",
                *(self._table.where, self._fps),
            )

    def doubt_the_rest(self) -> None:
        """Marks the unused columns that look like times, in a table that gave none."""
        spans: dict[int, Times] = {}
        for at in self._columns.free():
            values = self._columns.values(at)
            if self._columns.holds_ticks(at) and values != {"0"}:
                continue
            if all(map(_RANGE.fullmatch, values)) and not all(map(times.is_time, values)):
                self._columns.doubts.setdefault(at, "for segments, split it into start and end")
            elif all(map(times.is_time, values)):
                spans[at] = [times.or_none(cell) for cell in self._columns.cells(at)]
                is_clock = any(":" in cell for cell in values)
                if is_clock or _SOUNDS_LIKE_A_TIME.search(self._table.keys[at]):
                    self._doubt(at)
                if at - 1 in spans and _rise(spans[at - 1], spans[at]):
                    self._doubt(at - 1, at)

    def _doubt(self, *positions: int) -> None:
        for at in positions:
            self._columns.doubts.setdefault(at, "if it holds times, call it start, end or time")

    def _pairs(self) -> list[tuple[str, int, int]]:
        found = []
        for unit in START:
            start, end = self._columns.find(START[unit]), self._columns.find(END[unit])
            if start is None or end is None:
                continue
            cells = (map(times.or_none, self._columns.cells(at)) for at in (start, end))
            spans = [(s, e) if s is not None and e else None for s, e in zip(*cells, strict=True)]
            lengths = self._video_lengths(spans)
            if self._is_meant(start, lengths) and self._is_meant(end, lengths):
                found.append((unit, start, end))
        return found

    def _is_meant(self, at: int, lengths: Times) -> bool:
        if self._table.keys[at] in SURE:
            return True
        return _mostly_times(self._columns.cells(at)) and not self._dates_the_videos(at, lengths)

    def _dates_the_videos(self, at: int, lengths: Times) -> bool:
        """Whether the column says when the videos were filmed, and no time within them."""
        cells = self._columns.cells(at)
        if (values := self._columns.values(at)) and all(map(_DATE.fullmatch, values)):
            self._columns.doubts[at] = "dates and Unix times are no times within a video"
            return True
        rows = zip(cells, lengths, strict=True)
        # A plain number is no time of day, however large.
        clocks = [(t * (":" in c), length) for c, length in rows if (t := times.or_none(c))]
        far = sum(time > max(length or 0, _LONG_VIDEO_S) for time, length in clocks)
        are_late = all(length and time > length + 1 for time, length in clocks)
        if clocks and (are_late or 2 * far > len(clocks)):
            self._columns.doubts[at] = (
                "taken for times of day; if they lie within the videos, give each video's whole "
                "length as duration"
            )
            return True
        return False

    def _video_lengths(self, spans: Sequence[Interval | None]) -> Times:
        """The numbers in the column of durations, unless they are the segments' or events'."""
        lengths = list(map(times.or_none, self._table.column(tables.DURATION)))
        if varies(self._videos, lengths) or _measure_the_segments(lengths, spans, slack=1):
            return [None] * len(lengths)
        return lengths

    def _may_count_frames(self, at: int) -> bool:
        """Whether a column of durations shows its unit neither by its heading nor by its cells."""
        if self._table.keys[at] not in BARE_LENGTHS:
            return False
        cells = self._columns.values(at)
        return all(times.is_plain(cell) and not (times.or_none(cell) or 0) % 1 for cell in cells)

    def _refuse_unclear_lengths(self, at: int, ends: Times, as_frames: Times) -> None:
        """Beside times in frames, durations that would hold them all may be frames too."""
        fits = [end <= n + 1 for end, n in zip(ends, as_frames, strict=True) if end and n]
        if fits and all(fits) and self._may_count_frames(at):
            name = self._table.header[at]
            raise InputError(
                f"{self._table.where} has times in frames, so the whole numbers under {name!r} may "
                f"be frames or seconds. Call it '{name} (s)' or '{name} (frames)'."
            )

    def _refuse_half_a_pair(self) -> None:
        halves = [(names, "end") for names in START.values()] + [(END[SECONDS], "start")]
        point = self._columns.find(TIME[MILLISECONDS])  # "Time in ms" is no "time in".
        for names, missing in halves:
            at = self._columns.find(names)
            # Alone, a column such as "stop" may be a tag's.
            if at is None or at == point or self._columns.holds_ticks(at):
                continue
            is_start = names is not START[SECONDS] and missing == "end"
            lengths = self._video_lengths([None] * len(self._videos))
            if self._table.keys[at] in SURE or (is_start and self._is_meant(at, lengths)):
                raise InputError(
                    f"{self._table.where} has the column {self._columns.name(at)}, but none called "
                    f"{missing} in the same unit. Give both times of each segment, or call the "
                    "column time if it marks points."
                )

    def _refuse_minutes(self, start: int | None) -> None:
        """Alone, 1.30 is unclear. Beside seconds that stay below 60, they are part of the time."""
        for at in self._columns.free():
            if not _MINUTES.fullmatch(self._table.keys[at]):
                continue
            minutes, seconds = (map(times.or_none, self._columns.cells(c)) for c in (at, start))
            pairs = zip(minutes, seconds, strict=True)
            if start is None or any((m or 0) >= 1 and (s or 0) < 59 for m, s in pairs):
                raise InputError(
                    f"{self._table.where}: {self._columns.name(at)} is not in seconds. Give "
                    "columns called start and end, in seconds or hh:mm:ss.mmm."
                )

    def _warn_of_both(self, bounds: Sequence[Interval | None], at: int) -> None:
        rows = zip(self._table.places, bounds, self._columns.cells(at), strict=True)
        if both := [where for where, span, cell in rows if span and not fields.is_blank(cell)]:
            _log.warning(
                "A row with a start and an end is a segment, so its time is not used. There are "
                "%d, and the first is %s.",
                *(len(both), both[0]),
            )

    def _has_rate(self) -> bool:
        at = self._table.position(FPS)
        return bool(self._fps) or (at is not None and not self._columns.holds_ticks(at))

    def _unit_of(self, positions: Sequence[int], cells: Sequence[Sequence[str]]) -> str:
        """Whether plain numbers under headings with no unit are frames, as a stated rate hints."""
        headings = [self._table.keys[at] for at in positions]
        filled = [cell for column in cells for cell in column if cell]
        if not (self._has_rate() and NO_UNIT.issuperset(headings) and filled):
            return SECONDS
        if not all(map(times.is_plain, filled)):
            return SECONDS
        if self._fps == 1000:  # Which is how the setting says milliseconds.
            return MILLISECONDS
        name = self._table.header[positions[0]]
        remedy = f"Put the unit in the headings, as in '{name} (s)' or '{name} (frames)'."
        numbers = times.read_times(self._table.places, *cells)
        fraction = next((n for column in numbers for n in column if n and n % 1), None)
        if self._fps and fraction:
            raise InputError(
                f"{self._table.where}: data.fps says that times are frames, but {fraction:g} is "
                f"not a whole one. {remedy}"
            )
        if self._fps or fraction:
            return SECONDS if fraction else FRAMES
        # A column of rates may only describe the videos, so the times themselves must tell.
        starts = numbers[0] if len(numbers) > 1 else [0.0] * len(numbers[0])
        rows = zip(starts, numbers[-1], strict=True)
        spans = [(start or 0, end) if end else None for start, end in rows]
        measured = zip(spans, self._video_lengths(spans), strict=True)
        if late := [span[1] > length + 1 for span, length in measured if span and length]:
            if 2 * sum(late) > len(late):
                return FRAMES
            if not any(late):  # Were the durations frames too, the videos would show it later.
                return SECONDS
        rates = zip(spans, map(_rate, self._table.column(FPS)), strict=True)
        as_frames = [(span[1] - span[0]) / rate for span, rate in rates if span and rate]
        if "time" in headings[0] or statistics.median(as_frames or [0]) < units.SHORTEST_ACTION_S:
            return SECONDS
        raise InputError(
            f"{self._table.where} has a frame rate and whole numbers under {name!r}, which may be "
            f"frames or seconds. {remedy}"
        )

    def _seconds(self, unit: str, at: int, *cells: Sequence[str]) -> list[Times]:
        if unit == SECONDS:
            return times.read_times(self._table.places, *cells)
        self._has_counts = True
        rates: Sequence[float] = [1000.0] * len(self._table.rows)
        if unit == FRAMES:
            self._has_frames, rates = True, self._rates(at, cells[0])
            self._columns.take("frame rate", self._table.position(FPS))
        return times.read_counts(self._table.places, rates, *cells)

    def _rates(self, at: int, cells: Sequence[str]) -> list[float]:
        """Each row's rate, which is infinite where it has no count to divide."""
        rates = self._stated_rates()
        for where, cell, rate in zip(self._table.places, cells, rates, strict=True):
            if rate is None and not fields.is_blank(cell):
                raise InputError(
                    f"{where}: {self._columns.name(at)} is not in seconds but in frames, of no "
                    "stated rate. Give it in a column called fps, or set data.fps."
                )
        return [rate or math.inf for rate in rates]

    def _stated_rates(self) -> Times:
        """One row of a video is enough to state its rate."""
        stated: dict[str, float] = {}
        rows = zip(self._table.places, self._videos, self._table.column(FPS), strict=True)
        for where, video, cell in rows:
            if fields.is_blank(cell):
                continue
            if not (rate := _rate(cell)):
                raise InputError(
                    f"{where}: {cell[:40]!r} is not a frame rate. Give one such as 29.97."
                )
            if stated.setdefault(video, rate) != rate:
                raise InputError(
                    f"{where}: video {video!r} has the frame rate {rate:g}, but earlier "
                    f"{stated[video]:g}. Give it one."
                )
        return [stated.get(video, self._fps or None) for video in self._videos]


def varies(videos: Iterable[str], values: Iterable[object]) -> bool:
    """Whether some video's rows give two values."""
    given = {(video, value) for video, value in zip(videos, values, strict=True) if value}
    return len(given) > len(dict(given))


def _rate(cell: str) -> float | None:
    number = re.fullmatch(r"(\d{1,6}(?:[.,]\d{1,20}|/[1-9]\d{0,5})?)\s*(?:fps)?", cell, re.I)
    return float(fractions.Fraction(number[1].replace(",", "."))) if number else None


def _unless(bounds: Sequence[Interval | None], cells: Sequence[str]) -> list[str]:
    """The cells of the rows that have no bounds yet."""
    rows = zip(bounds, cells, strict=True)
    return ["" if span or fields.is_blank(cell) else cell for span, cell in rows]


def _mostly_times(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if not fields.is_blank(cell)]
    return 2 * sum(map(times.is_time, filled)) >= len(filled)


def _rise(starts: Times, ends: Times) -> bool:
    pairs = zip(starts, ends, strict=True)
    return all(start < end for start, end in pairs if start is not None and end is not None)


def _bounds(where: str, start: float | None, end: float | None) -> Interval | None:
    if start is not None and end is not None:
        return start, end
    if start is not None or end is not None:
        raise InputError(f"{where} has only one of its start and end. Give both, or neither.")
    return None


def _measure_the_events(lengths: Times, points: Times, videos: Sequence[str]) -> bool:
    """Whether the durations beside points differ within a video, or often end before them.

    Where all do, the points may be frames, which is judged later.
    """
    rows = [row for row in zip(videos, lengths, points, strict=True) if None not in row]
    late = sum((point or 0) > (length or math.inf) + 1 for _, length, point in rows)
    differ = varies((row[0] for row in rows), (row[1] for row in rows))
    return differ or len(rows) / 2 <= late < len(rows)


def _measure_the_segments(lengths: Times, bounds: Sequence[Interval | None], slack: float) -> bool:
    """Whether a duration column holds end minus start. From 0, that may be the video's too."""
    pairs = [
        (length, span) for length, span in zip(lengths, bounds, strict=True) if span and length
    ]
    return any(start for _, (start, _) in pairs) and all(
        math.isclose(length, end - start, abs_tol=max(0.051, slack + 1e-5))
        for length, (start, end) in pairs
    )
