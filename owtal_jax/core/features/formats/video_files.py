"""Video files, whose features are extracted into the cache on first use."""

import collections
import contextlib
import functools
import hashlib
import pathlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from owtal_jax.core import suffixes
from owtal_jax.core.encoders import decoding
from owtal_jax.core.encoders.decoding import UnreadableVideoError, is_video
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.encoders.partial import Share, Store
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.formats import extracted, notices, numpy_files
from owtal_jax.core.features.formats.arrays import LazyArray, Reader
from owtal_jax.core.storage import files, pickles

# Named among videos, these fail one by one, as a video without pictures does.
AUDIO_SUFFIXES = (".aac", ".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wav")

_STAMPED_BYTES = 1 << 16
# The packets of a transport stream, or the start of a program stream or of Dahua's format.
_BROADCAST = re.compile(rb"(?:G.{187}){5}|(?:G.{191}){5}|(?:G.{203}){5}|^\0\0\x01\xba|^DH?A", re.S)


def reader(path: pathlib.Path, found: Sequence[pathlib.Path]) -> Reader | None:
    """Names the other files of a folder, so it is for a place that should hold only videos."""
    if not path.is_dir():
        is_media = path.suffix.lower() in (*suffixes.VIDEO, *AUDIO_SUFFIXES)
        return VideoFiles({path.stem: path}) if is_media else None
    videos = _by_id(path, found)
    used = set(videos.values())
    others = [file for file in found if file not in used]
    twins = [file for file in others if file.suffix.lower() in suffixes.VIDEO]
    notices.left_out(path, twins, "for having the name of another video")
    notices.left_out(path, others, "for having no video's extension")
    return VideoFiles(videos) if videos else None


def by_extension(path: pathlib.Path, found: Sequence[pathlib.Path]) -> Reader | None:
    """Passes in silence over a folder without videos, which may hold features."""
    has_videos = any(file.suffix.lower() in suffixes.VIDEO for file in found)
    return reader(path, found) if has_videos or not path.is_dir() else None


def by_content(path: pathlib.Path, found: Sequence[pathlib.Path]) -> Reader | None:
    """Takes a file that was named by itself, whatever its extension, if FFmpeg plays it."""
    return VideoFiles({path.stem: path}) if path.is_file() and is_video(path) else None


def _by_id(folder: pathlib.Path, found: Sequence[pathlib.Path]) -> dict[str, pathlib.Path]:
    """A camera's own file often lies beside its .mp4 copy, which then keeps the id."""
    usual = [file for file in found if file.suffix.lower() in suffixes.USUAL_VIDEO]
    videos = numpy_files.by_id(usual, folder)
    taken = {file.with_suffix("") for file in usual}
    rare = [
        f for f in found if f.suffix.lower() in suffixes.VIDEO and f.with_suffix("") not in taken
    ]
    return videos | numpy_files.by_id(rare, folder)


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
                digest.update(end := file.read(_STAMPED_BYTES))
                if offset == 0 and _BROADCAST.search(end):
                    # What was cached before jumps of the clock were followed may have wrong times.
                    digest.update(b"one clock")
    except OSError as error:
        raise UnreadableVideoError(f"{video} cannot be read: {error.strerror}.") from error
    return digest.hexdigest()[:24]


def adopt_flat_features(flat: pathlib.Path, target: pathlib.Path, video: pathlib.Path) -> None:
    """Moves features that were made without the video's folder, lest they be listed twice."""
    if target.exists() or not flat.exists():
        return
    with contextlib.suppress(InputError):  # Extraction names what is wrong with either file.
        if (record := extracted.read_record(flat)) and record.stamp == stamp(video):
            target.parent.mkdir(parents=True, exist_ok=True)
            flat.replace(target)


def extract_missing(
    videos: Mapping[pathlib.Path, pathlib.Path],
    extractor: Extractor,
    shares: Mapping[pathlib.Path, Share] | None = None,
) -> Iterator[tuple[pathlib.Path, bool | UnreadableVideoError]]:
    """Writes features from a video to each key. Says if there was any need, or what failed.

    A key that holds another video's features is refused before any work.

    Args:
        shares: By key, this process's part in the videos that several work on.
    """
    missing = []
    for target, video in videos.items():
        try:
            current = stamp(video)
        except UnreadableVideoError as error:
            yield target, error
            continue
        if _holds(target, extractor, video, current):
            yield target, False
        else:
            extracted.check_source(target, video, current, source := extracted.Source.of(video))
            missing.append((target, current, source))
    if not missing:
        return
    from owtal_jax.core.encoders.extraction import Job, extract

    stores = [
        Store(
            target,
            f"{extractor.key} {current}",
            functools.partial(_holds, target, extractor, videos[target], current),
        )
        for target, current, _ in missing
    ]
    jobs = [
        Job(videos[target], store, (shares or {}).get(target, Share()))
        for (target, *_), store in zip(missing, stores, strict=True)
    ]
    with contextlib.closing(extract(jobs, extractor)) as outcomes:
        for position, made in outcomes:
            target, current, source = missing[position]
            if isinstance(made, UnreadableVideoError):
                stores[position].remove()
                yield target, made
            else:
                # Another job may have written it meanwhile.
                if extracted.check_source(target, videos[target], current, source):
                    extracted.set_aside(target)
                record = extracted.Record(extractor, made.duration_s, current, source)
                extracted.write(target, record, made.appearance, made.motion, made.frame_times)
                stores[position].remove()
                yield target, True
    for store, job in zip(stores, jobs, strict=True):
        if job.share.number and store.is_finished():  # Its first process was done before this one.
            store.remove()


def _holds(target: pathlib.Path, extractor: Extractor, video: pathlib.Path, current: str) -> bool:
    try:
        record = extracted.read_record(target)
    except InputError:  # Absent or damaged.
        return False
    if record is None or (record.extractor, record.stamp) != (extractor, current):
        return False
    return extracted.is_whole(target) and (record.is_vetted or _is_ordinary(video, current))


@functools.cache
def _is_ordinary(video: pathlib.Path, _stamp: str) -> bool:
    """Whether it is whole and not mirrored."""
    try:
        decoding.duration_s(video)
        with decoding.opened(video) as (container, stream):
            return not decoding.is_mirrored(decoding.first_frame(video, container, stream))
    except UnreadableVideoError:
        return False
