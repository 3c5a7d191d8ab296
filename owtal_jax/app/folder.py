"""The folder's videos, as they come, change and go."""

import collections
import contextlib
import pathlib
import re
import threading
import time
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from owtal_jax.core import suffixes
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.formats import notices, video_files
from owtal_jax.core.storage import files

_UNDECODED = re.compile("[\udc80-\udcff]")
_LOOK_AGAIN_S = 1.0
_IDLE_FOR_EACH_LOOK = 10  # A large folder on a network takes long to list.


class VideoFile(NamedTuple):
    """One state of a file.

    Attributes:
        path: Within the folder.
        stamp: Changes when it is written or replaced, but not when it is renamed.
    """

    file: pathlib.Path
    path: str
    size: int
    stamp: str

    @classmethod
    def of(cls, file: pathlib.Path, folder: pathlib.Path) -> "VideoFile":
        size, stamp = 0, "unreadable"
        with contextlib.suppress(OSError):  # Reading the video will name the cause.
            status = file.stat()
            size, stamp = status.st_size, f"{status.st_size}-{status.st_mtime_ns}-{status.st_ino}"
        return cls(file, file.relative_to(folder).as_posix(), size, stamp)


Videos = Mapping[str, VideoFile]  # By id.


class Folder:
    """Any thread may read it.

    Attributes:
        videos: In natural order. It is replaced, never changed.
        left_out: A sentence for each file that cannot be listed.
        preferred: Gives the paths that keep their id if another file has the same.
    """

    def __init__(self, path: pathlib.Path) -> None:
        if not path.is_dir():
            raise InputError(f"{path} is not a folder. Give the folder that holds your videos.")
        self.path, self.version, self._lock = path, 0, threading.Lock()
        self.videos: Videos = {}
        self.left_out: list[str] = []
        self.preferred: Callable[[], Collection[str]] = tuple
        self._found: list[VideoFile] = []

    def look(self) -> None:
        with self._lock:
            every = list(files.find_files(self.path))
            others = [file for file in every if file.suffix.lower() not in suffixes.VIDEO]
            notices.left_out(self.path, others, "for having no video's extension")
            found = [
                VideoFile.of(f, self.path) for f in every if f.suffix.lower() in suffixes.VIDEO
            ]
            if found != self._found:
                self._found, (videos, self.left_out) = found, self._by_id(found)
                self.videos, self.version = videos, self.version + 1

    def watch(self, on_change: Callable[[], None]) -> None:
        def keep_looking() -> None:
            while True:
                began, version = time.monotonic(), self.version
                with contextlib.suppress(OSError):  # As when a subfolder is moved while it is read.
                    self.look()
                if self.version != version:
                    on_change()
                time.sleep(max(_LOOK_AGAIN_S, _IDLE_FOR_EACH_LOOK * (time.monotonic() - began)))

        threading.Thread(target=keep_looking, daemon=True).start()

    def find(self, name: str, stamp: str | None) -> str | None:
        """The id by now of the file that had this id and stamp, or else of any that has the id."""
        videos = self.videos
        if name in videos and stamp in (None, videos[name].stamp):
            return name
        same = (other for other, video in videos.items() if video.stamp == stamp)
        return next(same, name if name in videos else None)

    def _by_id(self, found: list[VideoFile]) -> tuple[Videos, list[str]]:
        namesakes, left_out = collections.defaultdict(list), []
        for video in found:
            if _UNDECODED.search(video.path):
                shown = video.path.encode(errors="backslashreplace").decode()
                left_out.append(f"{shown} is left out, as its name is not UTF-8. Rename it.")
            else:
                namesakes[video.file.with_suffix("")].append(video)
        preferred, kept = {*self.preferred(), *(v.path for v in self.videos.values())}, {}
        for own in namesakes.values():
            first, *others = sorted(own, key=lambda video: _rank(video, preferred))
            kept[first.file] = first
            left_out += [
                f"{other.path} is left out, as {first.path} has the same name. Rename one of them."
                for other in others
            ]
        held = video_files.reader(self.path, list(kept))
        names = sorted(held.files, key=natural_order) if held else []
        return {name: kept[held.files[name]] for name in names if held}, left_out


def natural_order(name: str) -> list[str | int]:
    """A key by which clip2 comes before clip10."""
    parts = re.split(r"(\d{1,18})", name.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


def _rank(video: VideoFile, preferred: Collection[str]) -> tuple[bool, ...]:
    suffix = video.file.suffix.lower()
    return video.path not in preferred, suffix != ".mp4", suffix not in suffixes.USUAL_VIDEO
