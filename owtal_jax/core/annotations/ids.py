"""Matches the ways in which different files spell one video's id, or one sentence."""

import collections
import dataclasses
import functools
import itertools
import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping

from owtal_jax.core import suffixes
from owtal_jax.core.errors import some

_VIDEO = "|".join(map(re.escape, suffixes.VIDEO))
_FEATURES = "|".join(map(re.escape, suffixes.NUMPY + suffixes.PICKLED + suffixes.CSV))
_EXTENSION = re.compile(rf"(?=\.)({_VIDEO})?(?:{_FEATURES})?$", re.IGNORECASE)

logger = logging.getLogger(__name__)


def without_extension(name: str) -> str:
    """A video's id from its path, or its feature file's. Folders stay, with forward slashes."""
    return _EXTENSION.sub("", name.replace("\\", "/"))


def extension(name: str) -> str | None:
    """A video's extension, in lower case."""
    return found[1].lower() if (found := _EXTENSION.search(name)) and found[1] else None


def _parts(video_id: str) -> list[str]:
    return without_extension(unicodedata.normalize("NFC", video_id)).split("/")


def _uploaded(video_id: str) -> str:
    """The stem as Label Studio renames an upload: `clip (6)` becomes `clip_6`."""
    name = video_id.replace("\\", "/").rpartition("/")[2]
    return _parts(re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_")))[-1]


def letters(sentence: str) -> str:
    """The sentence without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", sentence).casefold())


@dataclasses.dataclass(slots=True)
class _Ending:
    """The ids whose paths end in the same parts. `whole` have no other parts."""

    ids: list[str] = dataclasses.field(default_factory=list)
    whole: list[str] = dataclasses.field(default_factory=list)
    longer: dict[str, "_Ending"] = dataclasses.field(default_factory=dict)


class IdIndex:
    """Finds an id exactly, or else despite a folder, an extension, a `v_` or an upload's name."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = dict.fromkeys(ids)
        self._by_stem = collections.defaultdict(list)
        for known in self._ids:
            self._by_stem[_parts(known)[-1]].append(known)
        self._endings = _Ending()
        for known in (known for own in self._by_stem.values() if len(own) > 1 for known in own):
            ending = self._endings
            for part in reversed(_parts(known)):
                ending = ending.longer.get(part) or ending.longer.setdefault(part, _Ending())
                ending.ids.append(known)
            ending.whole.append(known)

    def find(self, video_id: str) -> str | None:
        """None where no id fits, or several fit equally well."""
        if video_id in self._ids:
            return video_id
        *folders, stem = _parts(video_id)
        # A YouTube id may itself begin with v_, so the prefix is tried both ways.
        stems = [stem] if stem in self._by_stem else [f"v_{stem}", stem.removeprefix("v_")]
        fits = [known for own in stems for known in self._fits(folders, own)]
        if not fits and stem not in self._by_stem:
            stems = [_uploaded(video_id), *itertools.islice(self._originals.get(stem, ()), 2)]
            fits = [known for own in stems for known in self._fits(folders, own)]
        return fits[0] if len(fits) == 1 else None

    @functools.cached_property
    def _originals(self) -> dict[str, dict[str, None]]:
        """The stems that an upload would give each name."""
        originals = collections.defaultdict[str, dict[str, None]](dict)
        for known in self._ids:
            originals[_uploaded(known)][_parts(known)[-1]] = None
        return originals

    def _fits(self, folders: list[str], stem: str) -> list[str]:
        """The stem's only id or else, of those that share the folders, enough to tell one."""
        if (ending := self._endings.longer.get(stem)) is None:
            return self._by_stem.get(stem, [])
        fits = []
        for folder in reversed(folders):
            fits += ending.whole[:2]
            if (ending := ending.longer.get(folder)) is None:
                return fits
        return fits + ending.ids[:2]


def match_predicted(
    annotated: Iterable[str], predicted: Iterable[str], where: str
) -> dict[str, str]:
    """The predicted id of each annotated one that has any, found as training finds its file.

    Predictions may cover only some videos, so `sit/1` does not take those of `run/1` from it.
    """
    index = IdIndex(predicted)
    found = {video: key for video in annotated if (key := index.find(video)) is not None}
    warn_of_namesakes(found, where)
    closeness = {video: _closeness(video, key) for video, key in found.items()}
    best: dict[str, int] = {}
    for video, key in found.items():
        best[key] = max(best.get(key, 0), closeness[video])
    return {video: key for video, key in found.items() if closeness[video] == best[key]}


def _closeness(one: str, other: str) -> int:
    """2 if one path ends in the other, 1 if only the stems agree, and 0 across a `v_`."""
    same = [a == b for a, b in zip(_parts(one)[::-1], _parts(other)[::-1], strict=False)]
    return same[0] + all(same)


def namesakes(keys: Mapping[str, str]) -> list[str]:
    """As in "a = videos/a", for each key that several ids resolve to."""
    rows = collections.defaultdict(list)
    for video, key in keys.items():
        rows[key].append(video)
    return [" = ".join(videos) for videos in rows.values() if len(videos) > 1]


def warn_of_namesakes(keys: Mapping[str, str], where: str) -> None:
    if shared := namesakes(keys):
        logger.warning(
            "Several annotated ids name one video of %s: %s. Give each video one id of its own.",
            *(where, some(shared)),
        )
