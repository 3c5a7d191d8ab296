"""What follows from the user's decision, besides the changes that it names."""

import collections
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from owtal_jax.app import marks
from owtal_jax.app.draft import Draft
from owtal_jax.app.marks import Change, Labelled, Mark
from owtal_jax.core.annotations.classes import spelling
from owtal_jax.core.annotations.records import UNKNOWN


def count_classes(videos: Iterable[Labelled]) -> collections.Counter[str]:
    return collections.Counter(m.label for own in videos for m in own.marks if not m.rejected)


def spelt(typed: str, classes: Collection[str]) -> str:
    """The class that differs from this name only in case or punctuation, or else a new one."""
    if typed in classes:
        return typed
    name = marks.class_name(typed)
    return next((known for known in classes if spelling(known) == spelling(name)), name)


def decide(draft: Draft, changes: Sequence[Change], classes: Collection[str]) -> None:
    """Applies the page's changes. A new mark replaces what it contradicts."""
    classes = list(classes)
    for change in changes:
        own = draft.labelled(change.video).marks
        if before := change.before:  # The page may not have heard yet how its name was spelt.
            is_there = before in own or before.label.casefold() == UNKNOWN
            before = before if is_there else replace(before, label=spelt(before.label, classes))
        if after := change.after and _checked(change.after, before, classes):
            classes += [after.label] * (after.label not in (*classes, UNKNOWN))
            stretch = after.start or 0.0, after.end or after.start or 0.0
            if change.unless_settled and marks.is_settled(own, after.label, *stretch):
                continue
        draft.apply(Change(change.video, before, after, change.checked), is_strict=True)
        if after:
            _overrule(draft, change.video, after)


def _overrule(draft: Draft, video: str, later: Mark) -> None:
    for earlier, left in marks.overruled(draft.labelled(video).marks, later):
        draft.apply(Change(video, earlier, left[0] if left else None))
        for rest in left[1:]:
            draft.apply(Change(video, after=rest))


def _checked(after: Mark, before: Mark | None, classes: Collection[str]) -> Mark:
    """Only what changes is checked, so that any row of the user's own can be edited."""
    if not (before and (before.start, before.end) == (after.start, after.end)):
        after.check_times()
    is_kept = before and (before.label, before.rejected) == (after.label, after.rejected)
    if is_kept or (after.rejected and after.label == UNKNOWN):
        return after
    return replace(after, label=spelt(after.label, classes))


def follow_classes(
    draft: Draft, before: Mapping[str, Labelled], shown: Collection[str], showing: Collection[str]
) -> None:
    """A video that was checked before a class was added is only partly checked, until it is again.

    Args:
        shown, showing: The classes that the page has without any mark, before and after the draft.
    """
    counts = count_classes(before.values())
    was = {*counts, *shown}
    counts -= count_classes(before.get(video, Labelled()) for video in draft.edited)
    now = {*counts, *count_classes(map(draft.labelled, draft.edited)), *showing}
    new, gone = sorted(now - was), was - now
    if not (new or gone):
        return
    renamed = dict(zip(gone, new, strict=True)) if len(gone) == len(new) == 1 else {}
    in_view = set(draft.edited) if len(draft.edited) == 1 else set()
    for video in before:
        _, is_checked, again = draft.labelled(video)
        if is_checked or again:
            wanted = [name for old in again if (name := renamed.get(old, old)) in now]
            wanted += [] if renamed or video in in_view else new
            if wanted != [*again]:
                draft.apply(Change(video, checked=not wanted, again=wanted))


def rename_class(draft: Draft, videos: Mapping[str, Labelled], old: str, new: str) -> None:
    """Also in rejections. Where the two are merged, a label of either overrules those."""
    for video, own in videos.items():
        for mark in (mark for mark in own.marks if mark.label == old):
            draft.apply(Change(video, mark, replace(mark, label=new)))
        for mark in draft.labelled(video).marks if video in draft.edited else ():
            if mark.label == new and not mark.rejected:
                _overrule(draft, video, mark)


def attach(draft: Draft, orphan: str, video: str) -> None:
    """Moves all the rows of a video that is gone to another."""
    own, theirs = draft.labelled(orphan), draft.labelled(video)
    for mark in own.marks:
        draft.apply(Change(orphan, mark))
    draft.apply(Change(orphan, notes_to=video))
    for number, mark in enumerate(own.marks):
        draft.apply(Change(video, after=mark, beside=own.marks[:number].count(mark)))
    if not theirs.checked:
        draft.apply(Change(video, checked=own.checked, again=own.again))
    draft.apply(Change(orphan, checked=False))
