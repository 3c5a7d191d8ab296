"""Matches the ways in which different files spell one video's id, or one sentence."""

import collections
import functools
import logging
import os
import pathlib
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping

from owtal_jax.core import suffixes
from owtal_jax.core.errors import InputError, some

_VIDEO = "|".join(map(re.escape, suffixes.VIDEO))
_FEATURES = "|".join(map(re.escape, suffixes.NUMPY + suffixes.PICKLED + suffixes.CSV))
_EXTENSION = re.compile(rf"(?=\.)({_VIDEO})?(?:{_FEATURES})?$", re.IGNORECASE)
_ABSOLUTE = re.compile(r"[/\\~]|\w+:[/\\]")

_Parts = tuple[str, ...]

logger = logging.getLogger(__name__)


def without_extension(name: str) -> str:
    """A video's id from its path, or its feature file's. Folders stay, with forward slashes."""
    return _EXTENSION.sub("", name.replace("\\", "/"))


def extension(name: str) -> str | None:
    """A video's extension, in lower case."""
    return found[1].lower() if (found := _EXTENSION.search(name)) and found[1] else None


def _parts(name: str) -> _Parts:
    path = posixpath.normpath(without_extension(unicodedata.normalize("NFC", name)))
    return tuple(part for part in path.split("/") if part not in ("", "..")) or (name,)


def _uploaded(name: str) -> str:
    """The stem as Label Studio renames an upload: `clip (6)` becomes `clip_6`."""
    name = name.replace("\\", "/").rpartition("/")[2]
    return _parts(re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_")))[-1]


def _agree(one: _Parts, other: _Parts) -> bool:
    """Whether one path ends in the other."""
    return all(a == b for a, b in zip(one[::-1], other[::-1], strict=False))


def letters(sentence: str) -> str:
    """The sentence without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", sentence).casefold())


def _suffixes_in(folder: str) -> set[str]:
    try:
        return {os.path.splitext(name)[1] for name in os.listdir(folder)}
    except (OSError, ValueError):
        return set()


class IdIndex:
    """Finds the id that a name ends in, or the only one that ends in the name.

    The two may differ in an extension, a `v_` or an upload's renaming, but never in a folder.

    Args:
        files: Each id's file. With it, the folders above the id must agree too.
    """

    def __init__(self, ids: Iterable[str], files: Mapping[str, pathlib.Path] = {}) -> None:
        self._ids, self._files = dict.fromkeys(ids), files
        self._suffixes_in = functools.cache(_suffixes_in)
        self._by_path = collections.defaultdict[_Parts, list[str]](list)
        self._by_ending = collections.defaultdict[_Parts, list[str]](list)
        for known in self._ids:
            self._by_path[parts := _parts(known)].append(known)
            for start in range(len(parts)):
                self._by_ending[parts[start:]].append(known)

    def find(self, name: str) -> str | None:
        """None where no id fits, or several fit equally well."""
        return fits[0] if len(fits := self.fits(name)) == 1 else None

    def only(self, name: str) -> str | None:
        """As `find`, but a name that fits several is refused."""
        if len(fits := self.fits(name)) > 1:
            raise InputError(f"The video {name!r} could be {some(fits)}. Name it with its folder.")
        return next(iter(fits), None)

    def fits(self, name: str) -> list[str]:
        """The ids that fit best."""
        if name in self._ids:
            return [name]
        *folders, stem = _parts(name)
        if (stem,) in self._by_ending:
            return self._fits(name, (*folders, stem))
        # A YouTube id may itself begin with v_, so the prefix is tried both ways.
        stems = {f"v_{stem}", stem.removeprefix("v_")}
        if not any((own,) in self._by_ending for own in stems):
            stems = {_uploaded(name), *self._originals.get(stem, ())}
        return [known for own in sorted(stems) for known in self._fits(name, (*folders, own))]

    def in_table(self, name: str, table: os.PathLike[str] | str) -> str:
        """The longer id that the name gives as a path from the table's folder, or else the name."""
        found = self.find(os.path.join(os.path.dirname(os.path.abspath(table)), name))
        is_longer = found and len(_parts(found)) > len(_parts(name))
        return found if found and is_longer and found in self.fits(name) else name

    @functools.cached_property
    def _originals(self) -> dict[str, set[str]]:
        """The stems that an upload would give each name."""
        originals = collections.defaultdict(set)
        for known in self._ids:
            originals[_uploaded(known)].add(_parts(known)[-1])
        return originals

    def _fits(self, name: str, parts: _Parts) -> list[str]:
        if fits := self._by_path.get(parts) or self._by_ending.get(parts):
            return fits
        for start in range(1, len(parts)):
            shorter = self._by_path.get(parts[start:], ())
            if fits := [known for known in shorter if not self._is_elsewhere(name, known)]:
                return fits
        return []

    def _is_elsewhere(self, name: str, known: str) -> bool:
        """Whether a name with more folders than the id means a file in another folder."""
        if (file := self._files.get(known)) is None:
            return False
        folders, folder = _parts(name)[:-1], file.absolute().parent
        places = (folder, folder.resolve(), file.resolve().parent)
        if any(_parts(f"{place}/_")[:-1][-len(folders) :] == folders for place in places):
            return False
        if _ABSOLUTE.match(name):
            named = os.path.dirname(os.path.expanduser(name))
        elif extension(file.name):
            return True
        else:
            named = os.path.join(*folder.parts[: -len(folders)], *folders)
        # Features lie apart from their videos, and another machine's path says nothing of ours.
        return file.suffix in self._suffixes_in(named) and not folder.samefile(named)


def match_predicted(
    annotated: Iterable[str], predicted: Iterable[str], where: str
) -> dict[str, str]:
    """The predicted id of each annotated one that has any, found as training finds its file.

    Predictions may cover only some videos, so `1` does not take those of `run/1` from it.
    """
    index = IdIndex(predicted)
    found = {video: key for video in annotated if (key := index.find(video)) is not None}
    exact = {key for video, key in found.items() if _parts(video) == _parts(key)}
    check_namesakes({video: key for video, key in found.items() if key not in exact}, where)
    return {v: key for v, key in found.items() if key not in exact or _parts(v) == _parts(key)}


def shown(video: str, key: str) -> str:
    """What outputs call an annotated video whose file has this id. A `v_` is not added."""
    return key if "/" in video + key else video


def namesakes(keys: Mapping[str, str]) -> list[str]:
    """As in "a = videos/a", for each key that several ids resolve to."""
    rows = collections.defaultdict(list)
    for video, key in keys.items():
        rows[key].append(video)
    return [" = ".join(videos) for videos in rows.values() if len(videos) > 1]


def check_namesakes(keys: Mapping[str, str], where: str) -> None:
    """Refuses ids in different folders that resolve to one key, and names other such ids."""
    longest: dict[str, str] = {}
    for video, key in keys.items():
        other = longest.setdefault(key, video)
        if not _agree(_parts(video)[:-1], _parts(other)[:-1]):
            raise InputError(
                f"{key!r}, in {where}, could be {other!r} or {video!r}. If those are two videos, "
                "give the folder that holds both; if they are one, give it one id."
            )
        longest[key] = max(other, video, key=lambda name: len(_parts(name)))
    if shared := namesakes(keys):
        logger.warning(
            "Several annotated ids name one video of %s: %s. Give each video one id of its own.",
            *(where, some(shared)),
        )
