"""The label file, which is the one record of the user's work. Others may change it at any time."""

import collections
import contextlib
import dataclasses
import functools
import os
import pathlib
import shutil
import tempfile
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import filelock
from msgspec.structs import replace

from owtal_jax.app import decisions, losses
from owtal_jax.app.draft import Draft
from owtal_jax.app.folder import Folder, VideoFile
from owtal_jax.app.history import History, Step
from owtal_jax.app.marks import Change, ConflictError, Labelled
from owtal_jax.app.sheet import Sheet
from owtal_jax.app.table import Table
from owtal_jax.core.annotations.options import DEFAULTS, LabelOptions
from owtal_jax.core.annotations.table.grid import MAX_BYTES
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

_MOST_STEPS = 1000


class Orphan(NamedTuple):
    """The labels of a video that is gone. `namesake` is the other one that now has its name."""

    key: str
    path: str
    marks: int
    namesake: str | None


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """The file at one moment. If it cannot be read, the rest is as it last was.

    Attributes:
        videos: By id.
        lost: What other programs have overwritten, with each video by its path.
        classes: As in `Naming`, and so is `renamed`.
        to_undo, to_redo: What those would take back.
    """

    videos: Mapping[str, Labelled] = dataclasses.field(default_factory=dict)
    orphans: Sequence[Orphan] = ()
    lost: Sequence[Change] = ()
    classes: Sequence[str] = ()
    renamed: Mapping[str, str] = dataclasses.field(default_factory=dict)
    to_undo: str | None = None
    to_redo: str | None = None
    error: str | None = None
    version: int = 0

    @functools.cached_property
    def counts(self) -> collections.Counter[str]:
        return decisions.count_classes(self.videos.values())


class Labels:
    """An edit names the marks that it changes, and is applied to the file as it is by then."""

    def __init__(
        self, path: files.PathLike, folder: Folder, options: LabelOptions = DEFAULTS
    ) -> None:
        self._folder, self._options = folder, options
        self.path = pathlib.Path(os.path.realpath(os.path.expanduser(path)))
        if files.is_remote(path) or self.path.suffix.lower() not in (".csv", ".tsv"):
            raise InputError(f"--labels={path} must be a .csv or .tsv file on this machine.")
        self._run, self._run_classes = "", list[str]()
        self.history, self._lock, self._snapshot = History(self.path), threading.RLock(), Snapshot()
        name = f"{files.digest(os.fsencode(self.path))}.lock"
        self._other_servers = filelock.FileLock(files.cache_dir() / "locks" / name)
        self._seen: tuple[bytes, int] | None = None
        self._by_key: Mapping[str, Labelled] | None = None
        self._sheet: tuple[bytes, Sheet] | None = None
        self.history.refresh()
        folder.preferred = self._paths
        folder.look()
        if error := self.current().error:
            raise InputError(error)

    def current(self) -> Snapshot:
        with self._lock:
            try:
                if (self._stored(), self._folder.version) != self._seen:
                    with self._other_servers:
                        self._follow()
            except (InputError, OSError) as error:
                old, self._seen = self._snapshot, None
                version = old.version + (str(error) != old.error)
                self._snapshot = dataclasses.replace(old, error=str(error), version=version)
            return self._snapshot

    def edit(self, changes: Sequence[Change], what: str = "edit") -> None:
        """Saves all of the changes or none. They name videos by id."""
        with self._editing(what, {(c.video, c.stamp) for c in changes}) as draft:
            keyed = [replace(c, video=self._key(c.video, c.stamp)) for c in changes]
            decisions.decide(draft, keyed, self._names())

    def reverse(self, redo: bool = False) -> tuple[str, list[str]] | None:
        """Undoes the last edit, or redoes one. Returns what that was, and its videos."""
        with self._editing(None) as draft:
            memory = self.history.memory
            source, target = (memory.undone, memory.done) if redo else (memory.done, memory.undone)
            if not source:
                return None
            for change in source[-1].changes:
                draft.apply(change)
            self._write(draft)
            step = source.pop()
            target.append(Step(step.what, draft.undo, step.naming and memory.naming))
            memory.naming = step.naming or memory.naming
            ids = [self._table.ids[key] for key in draft.edited if key in self._table.ids]
            return step.what, ids

    def restore(self) -> None:
        """Brings back what other programs have overwritten, or all of a file that they spoilt."""
        with self._lock, self._other_servers:
            is_spoilt = self.current().error or not self._stored().strip()
            if is_spoilt and (sound := self.history.last_sound()) is not None:
                self._replace(sound, expected=self._stored())
                self.current()
            with self._editing("restore") as draft:
                for change in self.history.memory.lost:
                    draft.apply(change)
            self.dismiss()

    def dismiss(self) -> None:
        with self._editing(None):
            self.history.memory.lost = []

    def attach(self, pairs: Mapping[str, str]) -> None:
        """Gives each orphan's rows to a video."""
        with self._editing("attach labels", {(video, None) for video in pairs.values()}) as draft:
            for orphan, video in pairs.items():
                if orphan not in self._table.rows or orphan in self._table.ids:
                    raise ConflictError("Nothing was saved: those labels have a video by now.")
                decisions.attach(draft, orphan, self._key(video, None))

    def declare(self, typed: str) -> None:
        """Adds a class before anything is marked with it, so that it has a key."""
        with self._editing(f"add the class {typed}"):
            name, memory = decisions.spelt(typed, self._names()), self.history.memory
            declared = dict.fromkeys([*memory.naming.declared, name])
            memory.naming = replace(memory.naming, declared=list(declared))

    def rename_class(self, old: str, typed: str) -> None:
        """With another class's name, the two merge. With none, an unused class is dropped."""
        with self._editing(f"rename the class {old}") as draft:
            memory, videos = self.history.memory, self._by_key or {}
            if typed or decisions.count_classes(videos.values())[old]:
                new = decisions.spelt(typed, [name for name in self._names() if name != old])
                decisions.rename_class(draft, videos, old, new)
                memory.naming = memory.naming.with_renamed(old, new)
            else:
                declared = [name for name in memory.naming.declared if name != old]
                memory.naming = replace(memory.naming, declared=declared)

    def use_model(self, run: str, classes: Sequence[str]) -> None:
        with self._lock:
            self._run, self._run_classes, self._seen = run, list(classes), None

    def for_training(self) -> bytes:
        with self._lock:
            return self._table.for_training()

    @contextlib.contextmanager
    def _editing(
        self, what: str | None, shown: Collection[tuple[str, str | None]] = ()
    ) -> Iterator[Draft]:
        """With `what`, the draft is saved as a step. `shown` has the page's ids and stamps."""
        seen = [self._folder.videos.get(name) for name, _ in shown]
        if not all(
            video and video == VideoFile.of(video.file, self._folder.path) for video in seen
        ):
            self._folder.look()
        with self._lock, self._other_servers:
            self._seen = None if self.history.refresh() else self._seen
            if error := self.current().error:
                raise ConflictError(f"Nothing was saved. {error}")
            memory = self.history.memory
            naming, known = memory.naming, self._unmarked_classes()
            try:
                yield (draft := self._table.draft(memory.again))
                if what:
                    videos = self._by_key or {}
                    decisions.follow_classes(draft, videos, known, self._unmarked_classes())
                    step = Step(what, draft.undo, naming if naming != memory.naming else None)
                    if step.changes or step.naming:
                        self._write(draft)
                        memory.done, memory.undone = [*memory.done[1 - _MOST_STEPS :], step], []
            except (InputError, OSError):
                memory.naming = naming
                raise
            finally:
                self._publish()

    def _key(self, name: str, stamp: str | None) -> str:
        video = self._table.videos.get(found := self._folder.find(name, stamp) or "")
        if video is None or stamp not in (None, video.stamp):
            raise ConflictError(f"Nothing was saved: {name} has changed, or left the folder.")
        return self._table.key(found)

    def _names(self) -> list[str]:
        return list(filter(None, self._snapshot.classes))

    def _unmarked_classes(self) -> list[str]:
        """Those that are on the page whether or not anything is marked with them."""
        naming = self.history.memory.naming
        return [*naming.declared, *(naming.renamed.get(name, name) for name in self._run_classes)]

    def _paths(self) -> set[str]:
        """Those of labelled footage, and those that the file names, as far as it can be read."""
        paths = {known.path for known in [*self.history.memory.registry.footage.values()]}
        with contextlib.suppress(InputError):
            sheet = self._sheet[1] if self._sheet else self._read(self._stored())
            paths |= set(map(sheet.file_of, sheet.rows))
        return paths

    def _stored(self) -> bytes:
        return files.read_bytes(self.path, MAX_BYTES) if self.path.exists() else b""

    def _read(self, stored: bytes) -> Sheet:
        if not (self._sheet and self._sheet[0] == stored):
            sheet = Sheet(self.path, self._options, quiet=self._sheet is not None)
            if self._stored() != stored:
                raise InputError(f"{self.path} is being written by another program.")
            self._sheet = stored, sheet
        return self._sheet[1]

    def _follow(self) -> None:
        """Takes in what has happened to the file and the folder."""
        history, stored, version = self.history, self._stored(), self._folder.version
        history.refresh()
        memory, videos = history.memory, self._folder.videos
        try:
            sheet = self._read(stored)
        except InputError:
            history.keep(stored, is_sound=False)
            history.save()
            raise
        is_foreign = memory.last_sound and files.digest(stored) != memory.digest
        before = self._as_last_kept() if is_foreign else {}
        self._table = table = Table(sheet, self.path, videos, memory.registry)
        history.keep(stored, is_sound=bool(table.rows))
        self._seen, draft = (stored, version), table.draft(memory.again)
        self._by_key = {key: draft.labelled(key) for key in table.rows}
        if is_foreign:
            losses.note(memory, before, self._by_key)
        if before:
            table.doubt_new_videos(draft, before)
        table.correct_names(draft)
        try:
            self._write(draft)
        finally:
            self._publish()

    def _as_last_kept(self) -> Mapping[str, Labelled]:
        with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(InputError):
            (copy := pathlib.Path(scratch, self.path.name)).write_bytes(
                self.history.last_sound() or b""
            )
            memory = self.history.memory
            table = Table(
                Sheet(copy, self._options, quiet=True),
                self.path,
                self._folder.videos,
                memory.registry,
            )
            return {key: table.draft(memory.again).labelled(key) for key in table.rows}
        return {}

    def _write(self, draft: Draft) -> None:
        if not draft.edited:
            return
        assert self._seen and self._by_key is not None
        table, rows, memory = self._table, draft.all_rows(), self.history.memory
        self._replace(stored := table.sheet.encoded(rows), expected=self._seen[0])
        self._by_key = {**self._by_key, **{key: draft.labelled(key) for key in draft.edited}}
        table.sheet.rows, table.rows = rows, table.rows | draft.edited
        table.remember(draft.edited)
        self._seen, self._sheet = (stored, self._seen[1]), (stored, table.sheet)
        memory.again = {key: own for key, own in draft.again.items() if own}
        self.history.keep(stored, is_sound=True)

    def _replace(self, stored: bytes, expected: bytes) -> None:
        with files.replacing(self.path) as partial:
            partial.write_bytes(stored)
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(self.path, partial)
            if self._stored() != expected:
                raise ConflictError(f"Nothing was saved: {self.path} has just changed. Try again.")

    def _publish(self) -> None:
        memory, table, by_key = self.history.memory, self._table, self._by_key or {}
        memory.lost = losses.remaining(memory.lost, by_key)
        used = decisions.count_classes(by_key.values())
        if self._run not in ("", memory.run):  # Its training may have begun before a renaming.
            renamed = {a: b for a, b in memory.naming.renamed.items() if b not in self._run_classes}
            memory.run, memory.naming = self._run, replace(memory.naming, renamed=renamed)
        classes = _in_places(memory.naming.classes, [*sorted(used), *self._unmarked_classes()])
        memory.naming = replace(memory.naming, classes=classes)
        self._snapshot = Snapshot(
            videos={table.ids[key]: own for key, own in by_key.items() if key in table.ids},
            orphans=[
                Orphan(key, table.name(key), len(own.marks), table.named(table.name(key)))
                for key, own in by_key.items()
                if key not in table.ids and (own.marks or own.checked)
            ],
            lost=[replace(change, video=table.name(change.video)) for change in memory.lost],
            classes=classes,
            renamed=memory.naming.renamed,
            to_undo=memory.done[-1].what if memory.done else None,
            to_redo=memory.undone[-1].what if memory.undone else None,
            version=self._snapshot.version + 1,
        )
        self.history.save()


def _in_places(places: Sequence[str], classes: Sequence[str]) -> list[str]:
    """Each class keeps its place, and a new one takes the first that is free."""
    new = iter(dict.fromkeys(name for name in classes if name not in places))
    filled = [name if name in classes else next(new, "") for name in places] + list(new)
    while filled and not filled[-1]:
        filled.pop()
    return filled
