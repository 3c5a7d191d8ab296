"""What the user marks, how the page asks for a change, and which proposals a mark settles."""

import math
from collections.abc import Sequence

import msgspec

from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.records import UNKNOWN
from owtal_jax.core.annotations.table import cells
from owtal_jax.core.errors import InputError

MAX_LABEL_LENGTH = 200

_SAME_STRETCH_IOU = 0.5


class ConflictError(InputError):
    """The label file no longer holds what the page was showing."""


class Mark(msgspec.Struct, frozen=True):
    """A segment; a point if it has no end; or a tag if it has no start either.

    Attributes:
        rejected: It is then no label, but records that this stretch is not `label`.
        extra: The row's cells in the user's own columns, by position, so that undo restores them.
    """

    start: float | None
    end: float | None
    label: str
    rejected: bool = False
    extra: dict[int, str] = {}

    def is_like(self, other: "Mark") -> bool:
        return msgspec.structs.astuple(self)[:4] == msgspec.structs.astuple(other)[:4]

    def tidied(self) -> "Mark":
        """As the label file would give it back. What the file cannot hold is refused."""
        label = " ".join(fields.composed(self.label).split())
        if fields.is_blank(label) or (label.casefold() == UNKNOWN and not self.rejected):
            raise InputError(f"{label!r} cannot be a class. Give the action a name.")
        is_list = cells.quoted(label) != label
        if is_list or len(label) > MAX_LABEL_LENGTH or not label.isprintable():
            raise InputError(
                f"A class's name has at most {MAX_LABEL_LENGTH} characters, and may not pass for a "
                "list, as with a comma. Give another."
            )
        start, end = (None if time is None else round(time, 2) for time in (self.start, self.end))
        is_tag = start is None and end is None
        if not (is_tag or (start is not None and 0 <= start < (math.inf if end is None else end))):
            raise InputError("A segment starts at 0 s or later, and ends after it starts.")
        return Mark(start, end, label, self.rejected, self.extra)


class Change(msgspec.Struct, frozen=True, omit_defaults=True):
    """Adds, replaces or removes one mark of a video, or says whether all of it is checked.

    Attributes:
        unless_settled: `after` is a proposal, which an edit that the page has not yet heard back
            about may have settled. It is then left out.
    """

    video: str
    before: Mark | None = None
    after: Mark | None = None
    checked: bool | None = None
    unless_settled: bool = False


def overlapping(marks: Sequence[Mark], start_s: float, end_s: float) -> list[Mark]:
    return [mark for mark in marks if _overlap(mark, start_s, end_s) is not None]


def is_settled(marks: Sequence[Mark], label: str, start_s: float, end_s: float) -> bool:
    """Whether the user has accepted, renamed or rejected what is proposed here."""
    for mark in marks:
        if (shared := _overlap(mark, start_s, end_s)) is None or mark.start is None:
            continue
        length = 0.0 if mark.end is None else mark.end - mark.start
        if mark.label == label or (label == UNKNOWN and not mark.rejected):
            if shared >= min(length, end_s - start_s) / 2:
                return True
        elif not mark.rejected and shared >= _SAME_STRETCH_IOU * (
            length + end_s - start_s - shared
        ):
            return True
    return False


def _overlap(mark: Mark, start_s: float, end_s: float) -> float | None:
    """In seconds; 0 for a point within the stretch, and None for a mark outside it."""
    if mark.start is None:
        return None
    if mark.end is None:
        return 0.0 if start_s <= mark.start <= end_s else None
    shared = min(mark.end, end_s) - max(mark.start, start_s)
    return shared if shared > 0 else None
