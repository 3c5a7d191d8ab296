"""Video files, whose features are extracted into the cache on first use."""

import collections
import contextlib
import functools
import hashlib
import pathlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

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
        self._failures: dict[str, UnreadableVideoError] = {}

    @functools.cached_property
    def extractor(self) -> Extractor:
        return self.choose_extractor()

    def extract(self, video_id: str) -> pathlib.Path:
        """The file of the video's features, made now if the cache lacks it."""
        self.extract_together([(self, video_id)])
        if video_id in self._failures:
            raise self._failures[video_id]
        return self._cached(self.files[video_id])

    @staticmethod
    def extract_together(wanted: Iterable[tuple["VideoFiles", str]]) -> None:
        """Fills the cache, in shared batches, for videos whose readers have one extractor.

        A bad video's error is kept until that video is read.
        """
        videos, owners = {}, collections.defaultdict(list)
        for reader, video_id in wanted:
            if video_id in reader._failures:
                continue
            try:
                target = reader._cached(video := reader.files[video_id])
            except UnreadableVideoError as error:
                reader._failures[video_id] = error
            else:
                videos[target], extractor = video, reader.extractor
                owners[target].append((reader, video_id))
        for target, outcome in extract_missing(videos, extractor) if videos else ():
            if isinstance(outcome, UnreadableVideoError):
                files.write_bytes(target.with_suffix(".failed"), b"")
                for reader, video_id in owners[target]:
                    reader._failures[video_id] = outcome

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


def extract_missing(
    videos: Mapping[pathlib.Path, pathlib.Path], extractor: Extractor
) -> Iterator[tuple[pathlib.Path, bool | UnreadableVideoError]]:
    """Writes features from a video to each key. Says if there was any need, or what failed."""
    missing = []
    for target, video in videos.items():
        try:
            current = stamp(video)
        except UnreadableVideoError as error:
            yield target, error
            continue
        if _holds(target, extractor, current):
            yield target, False
        else:
            missing.append((target, current))
    if not missing:
        return
    from owtal_jax.core.encoders.extraction import extract

    with contextlib.closing(extract([videos[t] for t, _ in missing], extractor)) as outcomes:
        for position, made in outcomes:
            target, current = missing[position]
            if isinstance(made, UnreadableVideoError):
                yield target, made
            else:
                record = extracted.Record(extractor, made.duration_s, current)
                extracted.write(target, record, made.appearance, made.motion)
                yield target, True


def _holds(target: pathlib.Path, extractor: Extractor, current: str) -> bool:
    try:
        record = extracted.read_record(target)
    except InputError:  # Absent or damaged.
        return False
    return record is not None and (record.extractor, record.stamp) == (extractor, current)
