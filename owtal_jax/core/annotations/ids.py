"""Matches the ways in which different files spell one video's id, or one sentence."""

import collections
import re
import unicodedata
from collections.abc import Iterable

_EXTENSION = re.compile(
    r"(?=\.)(\.(?:3gp|avi|flv|m4v|mkv|mov|mp4|mpe?g|m2?ts|ts|ogv|webm|wmv))?(?:\.np[yz])?$",
    re.IGNORECASE,
)


def without_extension(name: str) -> str:
    """A video's id from its path, or its feature file's. Folders stay, with forward slashes."""
    return _EXTENSION.sub("", name.replace("\\", "/"))


def extension(name: str) -> str | None:
    """A video's extension, in lower case."""
    return found[1].lower() if (found := _EXTENSION.search(name)) and found[1] else None


def _parts(video_id: str) -> list[str]:
    return without_extension(unicodedata.normalize("NFC", video_id)).split("/")


def _share_folders(one: str, other: str) -> bool:
    """Whether one path ends in the other."""
    return all(a == b for a, b in zip(_parts(one)[::-1], _parts(other)[::-1], strict=False))


def letters(sentence: str) -> str:
    """The sentence without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", sentence).casefold())


class IdIndex:
    """Finds an id exactly, or else despite a folder, a video extension or ActivityNet's `v_`."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._by_stem = collections.defaultdict(list)
        for known in ids:
            self._by_stem[_parts(known)[-1]].append(known)

    def find(self, video_id: str) -> str | None:
        """None where no id fits, or several fit equally well."""
        stem = _parts(video_id)[-1]
        fits = self._by_stem.get(stem, [])
        if video_id in fits:
            return video_id
        if len(fits) > 1:
            fits = [known for known in fits if _share_folders(known, video_id)]
        elif not fits:
            # A YouTube id may itself begin with v_, so the prefix is tried both ways.
            others = (f"v_{stem}", stem.removeprefix("v_"))
            fits = [known for other in others for known in self._by_stem.get(other, [])]
        return fits[0] if len(fits) == 1 else None
