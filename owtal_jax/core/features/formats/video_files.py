"""Video files, whose features are extracted into the cache on first use."""

import contextlib
import functools
import hashlib
import pathlib
from collections.abc import Callable, Mapping, Sequence

from owtal_jax.core.encoders.decoding import UnreadableVideoError
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.formats import extracted, numpy_files
from owtal_jax.core.features.formats.arrays import LazyArray, Reader
from owtal_jax.core.storage import files, pickles

SUFFIXES = (
    *(".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4"),
    *(".mpeg", ".mpg", ".mts", ".ogv", ".ts", ".webm", ".wmv"),
)
# Named among videos, these fail one by one, as a video without pictures does.
AUDIO_SUFFIXES = (".aac", ".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wav")

_STAMPED_BYTES = 1 << 16


def reader(path: pathlib.Path, found: Sequence[pathlib.Path]) -> Reader | None:
    if path.is_dir():
        videos = numpy_files.by_id((f for f in found if f.suffix.lower() in SUFFIXES), path)
        return VideoFiles(videos) if videos else None
    is_media = path.suffix.lower() in (*SUFFIXES, *AUDIO_SUFFIXES)
    return VideoFiles({path.stem: path}) if is_media else None


class VideoFiles(Reader):
    """`choose_extractor` is called only when needed, so listing videos downloads no encoder."""

    def __init__(self, videos: Mapping[str, pathlib.Path]) -> None:
        self.files = videos
        self.choose_extractor: Callable[[], Extractor] = lambda: Extractor.of(None, None)

    @functools.cached_property
    def extractor(self) -> Extractor:
        return self.choose_extractor()

    def extract(self, video_id: str) -> pathlib.Path:
        """The file of the video's features, made now if the cache lacks it."""
        video = self.files[video_id]
        target = self._cached(video)
        try:
            extract_unless_done(video, target, self.extractor)
        except UnreadableVideoError:
            files.write_bytes(target.with_suffix(".failed"), b"")
            raise
        return target

    def was_tried(self, video_id: str) -> bool:
        target = self._cached(self.files[video_id])
        return target.exists() or target.with_suffix(".failed").exists()

    def open(self, video_id: str) -> contextlib.AbstractContextManager[list[LazyArray]]:
        return numpy_files.open_file(self.extract(video_id))

    def _cached(self, video: pathlib.Path) -> pathlib.Path:
        return files.cache_dir() / "features" / self.extractor.key / f"{stamp(video)}.npz"


def find_videos(paths: Sequence[str]) -> dict[str, pathlib.Path]:
    """The files themselves, and the videos at any depth of the folders, by id."""
    videos: dict[str, pathlib.Path] = {}
    for text in paths:
        with pickles.reading(path := pathlib.Path(text).expanduser()):
            found = list(files.find_files(path))
        held = reader(path, found) if path.is_dir() else VideoFiles({path.stem: path})
        if held is None:
            raise InputError(f"{text} holds no videos, such as .mp4 files. Check the path.")
        for video, file in held.files.items():
            if (first := videos.setdefault(video, file)) != file:
                raise InputError(
                    f"{first} and {file} are both video {video!r}. Rename one, or give the "
                    "folder that holds both."
                )
    return videos


def stamp(video: pathlib.Path) -> str:
    """A hash of the file's size, time and two ends. It survives a move, and reads little."""
    try:
        status = video.stat()
        digest = hashlib.sha256(f"{status.st_size} {status.st_mtime_ns}".encode())
        with video.open("rb") as file:
            for offset in (0, max(status.st_size - _STAMPED_BYTES, 0)):
                file.seek(offset)
                digest.update(file.read(_STAMPED_BYTES))
    except OSError as error:
        raise UnreadableVideoError(f"{video} cannot be read: {error.strerror}.") from error
    return digest.hexdigest()[:24]


def extract_unless_done(video: pathlib.Path, target: pathlib.Path, extractor: Extractor) -> bool:
    """Writes the video's features, and says whether there was any need."""
    current = stamp(video)
    with contextlib.suppress(InputError):  # Absent or damaged.
        record = extracted.read_record(target)
        if record and (record.extractor, record.stamp) == (extractor, current):
            return False
    from owtal_jax.core.encoders.extraction import extract

    appearance, motion, duration_s = extract(video, extractor)
    extracted.write(target, extracted.Record(extractor, duration_s, current), appearance, motion)
    return True
