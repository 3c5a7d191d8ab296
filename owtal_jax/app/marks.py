"""What the user marks, how a change is asked for, and how marks bear on each other."""

import math
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.records import UNKNOWN
from owtal_jax.core.errors import InputError

MAX_LABEL_LENGTH = 200
DIGITS = 4  # Of a time. They name a frame at any rate, and cannot pass for thousands as three can.

_SAME_STRETCH_IOU = 0.5


class ConflictError(InputError):
    """The label file no longer holds what the page was showing."""


class Mark(msgspec.Struct, frozen=True):
    """A segment; a point if it has no end; or a tag if it has no start either.

    It is known by all that its row holds, so two are the same only if either row would do.

    Attributes:
        rejected: It is then no label, but says that this stretch is not `label`. With UNKNOWN, it
            says that there is no action at all.
        extra: The row's cells in the user's own columns, by their headings.
    """

    start: float | None
    end: float | None
    label: str
    rejected: bool = False
    extra: dict[str, str] = {}

    def is_like(self, other: "Mark") -> bool:
        return msgspec.structs.astuple(self)[:4] == msgspec.structs.astuple(other)[:4]

    def check_times(self) -> None:
        start, end = (time and round(time, DIGITS) for time in (self.start, self.end))
        is_tag = start is None and end is None
        if not (is_tag or (start is not None and 0 <= start < (math.inf if end is None else end))):
            raise InputError("A segment starts at 0 s or later, and ends after it starts.")


class Labelled(NamedTuple):
    """What is known of one video.

    Attributes:
        again: It was checked before these classes were added, and is to be looked at for them.
    """

    marks: Sequence[Mark] = ()
    checked: bool = False
    again: Sequence[str] = ()


class Change(msgspec.Struct, frozen=True, omit_defaults=True):
    """Adds, replaces or removes one mark of a video, or says whether all of it is checked.

    Attributes:
        again: Goes with `checked`, as in `Labelled`.
        unless_settled: `after` is a proposal, which is left out if a mark has settled it by then.
        beside: How many marks equal to `after` there may be already.
        notes_to: The video that gets this one's rows that hold no mark.
        stamp: Of the file that the page was showing.
    """

    video: str
    before: Mark | None = None
    after: Mark | None = None
    checked: bool | None = None
    again: Sequence[str] = ()
    unless_settled: bool = False
    beside: int = 0
    notes_to: str | None = None
    stamp: str | None = None


def class_name(typed: str) -> str:
    """As the label file would give it back. What cannot be a class is refused."""
    name = " ".join(fields.composed(typed).split())
    if fields.is_blank(name) or name.casefold() == UNKNOWN:
        raise InputError(f"{name!r} cannot be a class. Give the action a name.")
    if len(name) > MAX_LABEL_LENGTH or {"Cc", "Cs"} & set(map(unicodedata.category, name)):
        raise InputError(f"A class's name is text of at most {MAX_LABEL_LENGTH} characters.")
    return name


def overlapping(marks: Sequence[Mark], start_s: float, end_s: float) -> list[Mark]:
    return [mark for mark in marks if _overlap(mark, start_s, end_s) is not None]


def is_settled(marks: Sequence[Mark], label: str, start_s: float, end_s: float) -> bool:
    """Whether the user has accepted, renamed or rejected what is proposed here."""
    for mark in marks:
        if (shared := _overlap(mark, start_s, end_s)) is None or mark.start is None:
            continue
        length = 0.0 if mark.end is None else mark.end - mark.start
        if mark.rejected and mark.label == UNKNOWN:
            needed = (end_s - start_s) / 2
        elif mark.label == label or (label == UNKNOWN and not mark.rejected):
            needed = min(length, end_s - start_s) / 2
        else:
            union = length + end_s - start_s - shared
            needed = math.inf if mark.rejected else _SAME_STRETCH_IOU * union
        if shared >= needed:
            return True
    return False


def overruled(marks: Sequence[Mark], later: Mark) -> Iterator[tuple[Mark, list[Mark]]]:
    """The marks that a later one contradicts, each with what is left of it if that is most."""
    if (start := later.start) is None or (end := later.end) is None:
        return
    for mark in overlapping(marks, start, end):
        rejection = mark if mark.rejected else later
        if mark.rejected == later.rejected or not (
            mark.label == later.label or rejection.label == UNKNOWN
        ):
            continue
        if mark.start is None or mark.end is None:
            yield mark, []
            continue
        # Where the two only touch, a careful bound does not yield to a rough one.
        if (
            min(mark.end, end) - max(mark.start, start)
            < min(mark.end - mark.start, end - start) / 2
        ):
            continue
        outside = [(a, b) for a, b in ((mark.start, start), (end, mark.end)) if a < b]
        is_most = sum(b - a for a, b in outside) > (mark.end - mark.start) / 2
        yield mark, [replace(mark, start=a, end=b) for a, b in outside if is_most]


def paired(old: Sequence[Mark], new: Sequence[Mark]) -> Iterator[tuple[Mark | None, Mark | None]]:
    """Each changed mark with what it has most likely become, then those that went and came."""
    gone, come = list(old), []
    for mark in new:
        if mark in gone:
            gone.remove(mark)
        else:
            come.append(mark)
    tests: tuple[Callable[[Mark, Mark], bool], ...] = (
        lambda a, b: a.is_like(b) and a.extra.items() <= b.extra.items(),
        Mark.is_like,
        lambda a, b: (a.start, a.end) == (b.start, b.end),
        lambda a, b: a.label == b.label and bool(overlapping([a], b.start or 0, b.end or 0)),
    )
    for is_same in tests:
        for mark in list(gone):
            if (other := next((one for one in come if is_same(mark, one)), None)) is not None:
                gone.remove(mark)
                come.remove(other)
                yield mark, other
    yield from ((mark, None) for mark in gone)
    yield from ((None, mark) for mark in come)


def _overlap(mark: Mark, start_s: float, end_s: float) -> float | None:
    """In seconds; 0 for a point within the stretch, and None for a mark outside it."""
    if mark.start is None:
        return None
    if mark.end is None:
        return 0.0 if start_s <= mark.start <= end_s else None
    shared = min(mark.end, end_s) - max(mark.start, start_s)
    return shared if shared > 0 else None
