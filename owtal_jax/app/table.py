"""The label file's rows, sorted by the footage that they belong to."""

import collections
import pathlib
import posixpath
from collections.abc import Collection, Mapping

from owtal_jax.app.draft import Draft
from owtal_jax.app.folder import Videos
from owtal_jax.app.footage import Registry
from owtal_jax.app.marks import Change
from owtal_jax.app.sheet import Row, Sheet
from owtal_jax.core.annotations.ids import IdIndex

_NEVER_FOUND = "?"  # Before a name, it is the key of a video that the folder has never held.


class Table:
    """A row belongs to the footage that it was last seen with, and a new row goes by its name.

    Attributes:
        ids: Each key's video, if the folder holds it.
        rows: By key.
    """

    def __init__(
        self, sheet: Sheet, path: pathlib.Path, videos: Videos, registry: Registry
    ) -> None:
        self.sheet, self.videos, self.registry, self._path = sheet, videos, registry, path
        self._index = IdIndex(videos, {name: video.file for name, video in videos.items()})
        self.ids = registry.locate(videos)
        self._keys = {name: key for key, name in self.ids.items()}
        self._named: dict[str, str | None] = {}
        named = [(name, row) for row in sheet.rows if (name := sheet.file_of(row))]
        keys = {row: key for name, row in named if (key := registry.key_of(name, row))}
        self._familiar = set(keys.values())
        # A spreadsheet may have been open since before files were renamed, as its old rows show.
        meant = {name: keys[row] for name, row in named if row.mark and row in keys}
        misnamed = {key for name, key in meant.items() if self.named(name) != self.ids.get(key)}
        rows = collections.defaultdict(list)
        for name, row in named:
            rows[keys.get(row) or meant.get(name) or self._key_by_name(name, misnamed)].append(row)
        self.rows: dict[str, list[Row]] = dict(rows)
        self.remember(self.rows)

    def key(self, video: str) -> str:
        """Of one of the folder's videos."""
        if video not in self._keys:
            key = self._keys[video] = self.registry.add(self.videos[video])
            self.ids[key] = video
        return self._keys[video]

    def name(self, key: str) -> str:
        """The path that a video has, or last had."""
        known = self.registry.footage.get(key)
        return known.path if known else key.removeprefix(_NEVER_FOUND)

    def named(self, name: str) -> str | None:
        """The video that any other program would take a row with this name for."""
        if name not in self._named:
            self._named[name] = self._index.find(self._index.in_table(name, self._path))
        return self._named[name]

    def draft(self, again: Mapping[str, list[str]]) -> Draft:
        return Draft(self.sheet, self.rows, again, lambda key: self._safe(key, self.name(key)))

    def correct_names(self, draft: Draft) -> None:
        """Makes every row name its own footage, or nothing if that is gone."""
        for key, rows in self.rows.items():
            names = {name: self._safe(key, name) for name in set(map(self.sheet.file_of, rows))}
            if any(name != safe for name, safe in names.items()):
                draft.rename(key, names)

    def doubt_new_videos(self, draft: Draft, listed: Collection[str]) -> None:
        """A row that was typed for an untouched video does not say that nothing else happens."""
        for key in (self.rows.keys() & self.ids.keys()) - self._familiar - {*listed}:
            rows = self.rows[key]
            if any(row.mark for row in rows) and not any(map(self.sheet.is_ticked, rows)):
                draft.apply(Change(key, checked=False))

    def remember(self, rows: Mapping[str, list[Row]]) -> None:
        for key in rows.keys() & self.registry.footage.keys():
            for row in rows[key]:
                self.registry.remember(self.sheet.file_of(row), row, key)

    def for_training(self) -> bytes:
        """The rows of the folder's videos, with names that lead to them from any other folder."""
        changed: dict[Row, list[Row]] = {}
        for key, rows in self.rows.items():
            for row in rows:
                if key not in self.ids:
                    changed[row] = []
                elif self._index.find(self.sheet.file_of(row)) is None:
                    changed[row] = [self.sheet.moved(row, self.name(key))]
        return self.sheet.encoded(new for row in self.sheet.rows for new in changed.get(row, [row]))

    def _key_by_name(self, name: str, called_otherwise: Collection[str]) -> str:
        """That of the file with the name, or else of the last one that had it."""
        video, earlier = self.named(name), list(self.registry.rows.get(name, {}).values())
        keys = [*([] if video is None else [self.key(video)]), *reversed(earlier)]
        return min(keys, key=called_otherwise.__contains__, default=_NEVER_FOUND + name)

    def _safe(self, key: str, name: str) -> str:
        if (video := self.ids.get(key)) is not None:
            return name if self.named(name) == video else self.videos[video].path
        if key.startswith(_NEVER_FOUND) or not self._index.fits(name):
            return name
        stem, suffix = posixpath.splitext(self.name(key))
        return f"{stem} (gone {key}){suffix}"
