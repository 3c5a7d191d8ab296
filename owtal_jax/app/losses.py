"""The page's work that another program's save has overwritten, as the changes that restore it."""

import collections
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from owtal_jax.app import marks
from owtal_jax.app.history import Memory
from owtal_jax.app.marks import Change, Labelled, Mark


def note(memory: Memory, before: Mapping[str, Labelled], after: Mapping[str, Labelled]) -> None:
    """Adds a save's losses to the memory, and lets undo follow the marks that it has changed."""
    steps = [step.changes for step in memory.done + memory.undone]
    reversals, became = collections.defaultdict(list), {}
    for change in (change for changes in steps for change in changes):
        reversals[change.video].append(change)
    for key in {**before, **after}:
        was, now = before.get(key, Labelled()), after.get(key, Labelled())
        pairs = list(marks.paired(was.marks, now.marks)) if was.marks != now.marks else []
        became[key] = [(old, new) for old, new in pairs if old and new]
        memory.lost += _of_marks(key, pairs, reversals[key])
        was_unchecked = any(change.checked for change in reversals[key])
        if was.checked != now.checked and (was.checked or was_unchecked):
            memory.lost.append(Change(key, checked=was.checked, again=was.again))
    for changes in (memory.lost, *steps):
        for at, change in enumerate(changes):
            for old, new in became.get(change.video, ()):
                if change.before == old:
                    changes[at] = replace(change, before=new)


def remaining(lost: Sequence[Change], videos: Mapping[str, Labelled]) -> list[Change]:
    """Once each, and without what has been put right."""
    kept = {}
    for change in lost:
        now, mark = videos.get(change.video, Labelled()), change.after or change.before
        if (mark in now.marks) != bool(change.after) if mark else now.checked != change.checked:
            kept[repr((change.video, mark))] = change
    return list(kept.values())


def _of_marks(
    key: str, pairs: Sequence[tuple[Mark | None, Mark | None]], reversals: Sequence[Change]
) -> Iterator[Change]:
    """A new row is a loss only if the page had removed it."""
    removed = [change.after for change in reversals if change.after]
    for old, new in pairs:
        if old and not (new and new.is_like(old)):
            yield Change(key, new, old)
        elif new and not old and any(map(new.is_like, removed)):
            yield Change(key, new)
