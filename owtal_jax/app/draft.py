"""Changes to some videos' rows, which are then saved all together or not at all."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from owtal_jax.app.marks import Change, ConflictError, Labelled, Mark
from owtal_jax.app.sheet import Row, Sheet


class Draft:
    """Videos go by their keys.

    Args:
        name_of: How a new row calls a video that has none yet.

    Attributes:
        edited: The rows of the videos that have changed.
        undo: The changes that take back all so far.
    """

    def __init__(
        self,
        sheet: Sheet,
        rows: Mapping[str, Sequence[Row]],
        again: Mapping[str, list[str]],
        name_of: Callable[[str], str],
    ) -> None:
        self.sheet, self._rows, self._name_of, self.again = sheet, rows, name_of, dict(again)
        self.edited: dict[str, list[Row]] = {}
        self._inverses: list[list[Change]] = []

    @property
    def undo(self) -> list[Change]:
        return [change for inverse in reversed(self._inverses) for change in inverse]

    def labelled(self, video: str) -> Labelled:
        rows = self.edited.get(video, self._rows.get(video, ()))
        marks, is_checked = [m for row in rows for m in row.marks], self.sheet.is_checked(rows)
        return Labelled(marks, is_checked, () if is_checked else self.again.get(video, ()))

    def apply(self, change: Change, is_strict: bool = False) -> None:
        """Unless it `is_strict`, a change whose `before` has gone only adds its `after`."""
        video, sheet = change.video, self.sheet
        rows, (_, was_checked, again) = self._own(video), self.labelled(video)
        tags, restore = _only_tagged(rows), Change(video, checked=was_checked, again=again)
        is_checked = was_checked
        if change.notes_to is not None:
            self._move_notes(video, change.notes_to)
            undo = [Change(change.notes_to, notes_to=video)]
        elif change.checked is not None:
            is_checked, self.again[video] = change.checked, list(change.again)
            undo = [restore] * ((is_checked, [*change.again]) != (was_checked, [*again]))
        else:
            undo = self._change_mark(change, rows, is_strict)
            # A tag says nothing of when, so its first time does not make the rest background.
            is_checked &= not tags & _timed(rows)
            undo += [restore] * (was_checked and tags != _only_tagged(rows))
        kept = [row for row in rows if row.mark or sheet.extra(row)]
        kept = kept or [self._blank(video)] * (is_checked or bool(self.again.get(video)))
        rows[:] = [sheet.checked(row, is_checked) for row in kept]
        self._inverses.append(undo)

    def rename(self, video: str, names: Mapping[str, str]) -> None:
        """Changes how the rows call their video, which is no edit to undo."""
        rows, sheet = self._own(video), self.sheet
        rows[:] = [sheet.moved(row, names[sheet.file_of(row)]) for row in rows]

    def all_rows(self) -> list[Row]:
        """The file's. An edited video's take the places that it had, and more follow its last."""
        places: dict[Row, list[Row]] = {}
        appended = []
        for video, own in self.edited.items():
            if old := self._rows.get(video):
                places |= {row: own[at : at + 1] for at, row in enumerate(old)}
                places[old[-1]] = own[len(old) - 1 :]
            else:
                appended += own
        return [new for row in self.sheet.rows for new in places.get(row, (row,))] + appended

    def _own(self, video: str) -> list[Row]:
        if video not in self.edited:
            self.edited[video] = self.sheet.single(self._rows.get(video, ()))
        return self.edited[video]

    def _blank(self, video: str) -> Row:
        rows = self._rows.get(video)
        return self.sheet.blank(self.sheet.file_of(rows[0]) if rows else self._name_of(video))

    def _move_notes(self, video: str, target: str) -> None:
        rows, name = self._own(video), self.sheet.file_of(self._blank(target))
        is_checked = self.labelled(target).checked
        moved = (self.sheet.moved(row, name) for row in rows if not row.mark)
        self._own(target).extend(
            self.sheet.checked(row, is_checked) for row in moved if self.sheet.extra(row)
        )
        rows[:] = [row for row in rows if row.mark]

    def _change_mark(self, change: Change, rows: list[Row], is_strict: bool) -> list[Change]:
        """Returns the inverse, which is empty if the rows were so already."""
        sheet, after = self.sheet, change.after and self.sheet.as_stored(change.after)
        marks = [row.mark for row in rows]
        meant = [change.before, sheet.as_stored(change.before)] if change.before else []
        if places := [marks.index(before) for before in meant if before in marks]:
            at = places[0]
        elif change.before and is_strict:
            raise ConflictError(
                f"Nothing was saved: this {change.before.label} has been changed in another tab "
                "or program. Look at it again."
            )
        elif after is None or sum(_holds(mark, after) for mark in marks) > change.beside:
            return []
        else:
            # A row with no mark may hold the note of one that was removed, and awaits only that.
            at = next((at for at, row in enumerate(rows) if self._awaits(row, after)), len(rows))
            rows += [self._blank(change.video)] * (at == len(rows))
        was, rows[at] = rows[at].mark, sheet.marked(rows[at], after)
        beside = sum(_holds(row.mark, was) for row in rows) if was else 0
        return [Change(change.video, rows[at].mark, was, beside=beside)] * (was != rows[at].mark)

    def _awaits(self, row: Row, mark: Mark) -> bool:
        extra = self.sheet.extra(row)
        return not row.mark and (mark.extra.items() <= extra.items() if mark.extra else not extra)


def _holds(mark: Mark | None, wanted: Mark) -> bool:
    """Whether it is that mark, with any more cells."""
    return bool(mark and mark.is_like(wanted) and wanted.extra.items() <= mark.extra.items())


def _timed(rows: Iterable[Row]) -> set[str]:
    return {m.label for row in rows if (m := row.mark) and not m.rejected and m.start is not None}


def _only_tagged(rows: Sequence[Row]) -> set[str]:
    return {row.mark.label for row in rows if row.mark and not row.mark.rejected} - _timed(rows)
