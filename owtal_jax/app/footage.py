"""Which footage each row of the label file was made on, wherever its file has gone since."""

import collections
import contextlib
import functools
from collections.abc import Callable

import msgspec

from owtal_jax.app.folder import VideoFile, Videos
from owtal_jax.app.sheet import Row
from owtal_jax.core.storage import files


class Footage(msgspec.Struct):
    """A labelled video, as it was last seen."""

    path: str
    size: int
    stamp: str
    content: str


class Registry(msgspec.Struct):
    """Footage has a key that never changes.

    Attributes:
        rows: By a row's name for its video and then by its mark, the key that it was last seen
            with. A spreadsheet may write back rows from before a file was renamed.
    """

    footage: dict[str, Footage] = {}
    rows: dict[str, dict[str, str]] = {}

    def locate(self, videos: Videos) -> dict[str, str]:
        """The id by now of each key's video, if the folder still holds it."""
        at_path, of_size = {}, collections.defaultdict(list)
        for name, video in videos.items():
            at_path[video.path] = [name]
            of_size[video.size].append(name)
        content = functools.cache(lambda name, size: _content(videos[name], size))
        found: dict[str, str] = {}

        def take(fits: Callable[[Footage, str], bool], in_place: bool) -> None:
            taken = set(found.values())
            for key, known in self.footage.items():
                names = at_path.get(known.path, ()) if in_place else of_size[known.size]
                free = () if key in found else (n for n in names if n not in taken)
                if (name := next((n for n in free if fits(known, n)), None)) is not None:
                    found[key] = name
                    taken.add(name)

        # From the surest sign to the costliest. A file that has only grown is the same video.
        for in_place in (True, False):
            take(lambda known, name: known.stamp == videos[name].stamp, in_place)
        for in_place in (True, False):
            take(lambda known, name: known.content == content(name, known.size), in_place)
        for key, name in found.items():
            known, video = self.footage[key], videos[name]
            now = known.content if known.stamp == video.stamp else content(name, video.size)
            self.footage[key] = Footage(video.path, video.size, video.stamp, now)
        return found

    def add(self, video: VideoFile) -> str:
        key = str(len(self.footage) + 1)
        self.footage[key] = Footage(
            video.path, video.size, video.stamp, _content(video, video.size)
        )
        return key

    def key_of(self, name: str, row: Row) -> str | None:
        return self.rows.get(name, {}).get(_signature(row))

    def remember(self, name: str, row: Row, key: str) -> None:
        self.rows.setdefault(name, {})[_signature(row)] = key


def _content(video: VideoFile, size: int) -> str:
    """A file that cannot be opened is known by its path."""
    with contextlib.suppress(OSError):
        return files.fingerprint(video.file, size)
    return video.path


def _signature(row: Row) -> str:
    return f"{m.start} {m.end} {m.rejected:d} {m.label}" if (m := row.mark) else ""
