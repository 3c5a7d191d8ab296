"""The label file, which is the one record of the user's work. Others may change it at any time."""

import collections
import contextlib
import dataclasses
import os
import pathlib
import shutil
import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import filelock

from owtal_jax.app.marks import Change, ConflictError, Mark, is_settled
from owtal_jax.app.sheet import Row, Sheet
from owtal_jax.core.annotations.ids import IdIndex
from owtal_jax.core.annotations.options import DEFAULTS, LabelOptions
from owtal_jax.core.annotations.table.grid import MAX_BYTES
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

Files = Mapping[str, str]  # Each video's path within the folder, by its id.


class Labelled(NamedTuple):
    marks: Sequence[Mark] = ()
    checked: bool = False


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """The file at one moment. If it cannot be read, the rest is as it last was."""

    stored: bytes | None = None
    videos: Mapping[str, Labelled] = dataclasses.field(default_factory=dict)
    error: str | None = None
    version: int = 0


class Labels:
    """An edit names the marks that it changes, and is applied to the file as it is by then."""

    def __init__(
        self,
        path: files.PathLike,
        videos: Files,
        options: LabelOptions = DEFAULTS,
        folder: pathlib.Path = pathlib.Path(),
    ) -> None:
        self._options, self._folder = options, folder
        self.path = pathlib.Path(os.path.realpath(os.path.expanduser(path)))
        if files.is_remote(path) or self.path.suffix.lower() not in (".csv", ".tsv"):
            raise InputError(f"--labels={path} must be a .csv or .tsv file on this machine.")
        self._lock, self._snapshot = threading.RLock(), Snapshot()
        self._by_video: dict[str, list[Row]] = {}
        name = f"{files.digest(os.fsencode(self.path))}.lock"
        self._other_servers = filelock.FileLock(files.cache_dir() / "locks" / name)
        self._files = videos
        if error := self.current().error:
            raise InputError(error)

    def match(self, videos: Files) -> None:
        """Takes the videos that the folder now holds."""
        with self._lock:
            self._files, old = videos, self._snapshot
            self._snapshot = Snapshot(old.stored, self._sort_rows(), old.error, old.version + 1)

    def current(self) -> Snapshot:
        with self._lock:
            old, stored = self._snapshot, None
            try:
                if (stored := self._stored()) != old.stored:
                    self._sheet = Sheet(self.path, self._options)
                    self._snapshot = Snapshot(stored, self._sort_rows(), None, old.version + 1)
            except InputError as error:
                version = old.version + (str(error) != old.error)
                self._snapshot = Snapshot(stored, old.videos, str(error), version)
            return self._snapshot

    def edit(self, changes: Sequence[Change]) -> list[Change]:
        """Saves all of the changes or none, and returns those that undo them."""
        with self._lock, self._other_servers:
            if (old := self.current()).error:
                raise ConflictError(f"Nothing was saved. {old.error}")
            if absent := {change.video for change in changes} - self._files.keys():
                raise ConflictError(f"Nothing was saved: {min(absent)} is not in the folder.")
            edited = {c.video: self._sheet.single(self._by_video.get(c.video, ())) for c in changes}
            wanted = [c for c in changes if not _is_moot(c, old.videos.get(c.video, Labelled()))]
            undo = [self._apply(change, edited[change.video]) for change in wanted]
            videos = {**old.videos, **{v: self._labelled(own) for v, own in edited.items()}}
            rows = self._with(edited)
            self._write(stored := self._sheet.encoded(rows), expected=old.stored)
            self._sheet.rows, self._by_video = rows, self._by_video | edited
            self._snapshot = Snapshot(stored, videos, None, old.version + 1)
            return [change for inverse in reversed(undo) for change in inverse]

    def copy(self) -> bytes:
        """The file for another folder, where a path that is relative to it would lead astray."""
        with self._lock:
            index, sheet = self._index(), self._sheet
            moved = {
                row: sheet.moved(row, self._files[video])
                for video, rows in self._by_video.items()
                for row in rows
                if index.find(sheet.file_of(row)) is None
            }
            return sheet.encoded(moved.get(row, row) for row in sheet.rows)

    def _index(self) -> IdIndex:
        return IdIndex(self._files, {v: self._folder / file for v, file in self._files.items()})

    def _stored(self) -> bytes:
        return files.read_bytes(self.path, MAX_BYTES) if self.path.exists() else b""

    def _sort_rows(self) -> dict[str, Labelled]:
        """By video. Rows of those that are not in the folder stay in the file, unseen."""
        sheet, index, by_video = self._sheet, self._index(), collections.defaultdict(list)
        names = set(map(sheet.file_of, sheet.rows)) - {""}
        ids = {name: index.find(index.in_table(name, self.path)) for name in names}
        for row in sheet.rows:
            if (video := ids.get(sheet.file_of(row))) is not None:
                by_video[video].append(row)
        self._by_video = dict(by_video)
        return {video: self._labelled(own) for video, own in by_video.items()}

    def _labelled(self, rows: Sequence[Row]) -> Labelled:
        marks = [row.mark for row in self._sheet.single(rows) if row.mark]
        return Labelled(marks, self._sheet.is_checked(rows))

    def _apply(self, change: Change, rows: list[Row]) -> list[Change]:
        """Changes one video's rows. Returns the inverse, which is empty if they were so already."""
        sheet, was_checked = self._sheet, self._sheet.is_checked(rows)
        blank = sheet.blank(sheet.file_of(rows[0]) if rows else self._files[change.video])
        tags, restore = _only_tagged(rows), Change(change.video, checked=was_checked)
        if change.checked is None:
            inverse = self._change_mark(change, rows, blank)
            # A tag says nothing of when, so its first time does not make the rest background.
            is_checked = was_checked and not tags & _timed(rows)
            undo = [inverse] if inverse else []
            undo += [restore] * (was_checked and tags != _only_tagged(rows))
        else:
            is_checked = change.checked
            undo = [restore] * (is_checked != was_checked)
        kept = [row for row in rows if row.mark or sheet.extra(row)]
        rows[:] = [sheet.checked(row, is_checked) for row in kept or [blank] * is_checked]
        return undo

    def _change_mark(self, change: Change, rows: list[Row], blank: Row) -> Change | None:
        def place(mark: Mark) -> int | None:
            return next((at for at, r in enumerate(rows) if r.mark and r.mark.is_like(mark)), None)

        after = change.after and change.after.tidied()
        if change.before:
            if (at := place(change.before)) is None:
                raise ConflictError(
                    f"Nothing was saved: this {change.before.label} of {change.video} has been "
                    "changed in another tab or program. Look at it again."
                )
        elif after is None or place(after) is not None:
            return None
        else:
            # A row with no mark may hold the note of one that was removed, and awaits only that.
            free = (at for at, row in enumerate(rows) if not row.mark)
            at = next((at for at in free if self._sheet.extra(rows[at]) == after.extra), len(rows))
            rows += [blank] * (at == len(rows))
        before, rows[at] = rows[at].mark, self._sheet.marked(rows[at], after)
        return Change(change.video, rows[at].mark, before)

    def _with(self, edited: Mapping[str, list[Row]]) -> list[Row]:
        """All the rows. An edited video's take the places that it had, and more follow its last."""
        places: dict[Row, list[Row]] = {}
        appended = []
        for video, own in edited.items():
            if old := self._by_video.get(video):
                places |= {row: own[at : at + 1] for at, row in enumerate(old)}
                places[old[-1]] = own[len(old) - 1 :]
            else:
                appended += own
        return [new for row in self._sheet.rows for new in places.get(row, (row,))] + appended

    def _write(self, stored: bytes, expected: bytes | None) -> None:
        with files.replacing(self.path) as partial:
            partial.write_bytes(stored)
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(self.path, partial)
            if self._stored() != expected:
                raise ConflictError(f"Nothing was saved: {self.path} has just changed. Try again.")


def _is_moot(change: Change, own: Labelled) -> bool:
    if not (change.unless_settled and (new := change.after)) or new.start is None:
        return False
    return is_settled(own.marks, new.label, new.start, new.end or new.start)


def _timed(rows: Sequence[Row]) -> set[str]:
    return {m.label for row in rows if (m := row.mark) and not m.rejected and m.start is not None}


def _only_tagged(rows: Sequence[Row]) -> set[str]:
    return {row.mark.label for row in rows if row.mark and not row.mark.rejected} - _timed(rows)
