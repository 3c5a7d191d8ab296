"""One video's extracted features: an .npz file that also says how they were made."""

import dataclasses
import json
import logging
import os
import pathlib
import zipfile
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from owtal_jax.core import compat
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files, pickles

FORMAT_VERSION = 2
RECORD = "extraction.json"
STREAMS = ("appearance.npy", "motion.npy")

_FRAME_TIMES = "frame_times.npy"
_FEATURE_FILES = "[!.]*.np[yz]"
_REPLACED = ".replaced"
_MAX_RECORD_BYTES = 1 << 16

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Source:
    """Which video features came from: hashes of its file's contents and of its path."""

    contents: str
    path: str

    @classmethod
    def of(cls, video: pathlib.Path) -> "Source":
        return cls(files.fingerprint(video), files.digest(os.fsencode(video.resolve())))


@dataclasses.dataclass(frozen=True)
class Record:
    """How a video's features were made. `stamp` changes when the video's file does.

    Attributes:
        is_vetted: False if they are right only where the video is whole and not mirrored.
    """

    extractor: Extractor
    duration_s: float
    stamp: str
    source: Source | None = None
    is_vetted: bool = True


def write(
    path: pathlib.Path,
    record: Record,
    appearance: Float[np.ndarray, "T A"],
    motion: Float[np.ndarray, "T M"],
    frame_times: Float[np.ndarray, " N+1"],
) -> None:
    arrays = zip((*STREAMS, _FRAME_TIMES), (appearance, motion, frame_times), strict=True)
    with files.replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, rows in arrays:
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, rows)
        stored = {"format_version": FORMAT_VERSION} | dataclasses.asdict(record)
        archive.writestr(RECORD, json.dumps(stored))


def read_record(path: pathlib.Path) -> Record | None:
    """None for features that were made elsewhere."""
    if path.suffix.lower() != ".npz":
        return None
    with pickles.reading(path), zipfile.ZipFile(path) as archive:
        if RECORD not in archive.namelist():
            return None
        with archive.open(RECORD) as member:
            stored = files.parse_json(member.read(_MAX_RECORD_BYTES).decode(), str(path))
    try:
        files.check_format_version(stored["format_version"], FORMAT_VERSION, path)
        stored = compat.upgrade_features(stored)
        source = Source(**stored["source"]) if stored.get("source") else None
        extractor, duration_s = Extractor(**stored["extractor"]), float(stored["duration_s"])
        return Record(extractor, duration_s, stored["stamp"], source, stored["is_vetted"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} has a damaged {RECORD}. Extract the video again.") from error


def read_frame_times(path: pathlib.Path) -> Float[np.ndarray, " N+1"] | None:
    """The video's `frame_times`, if its features hold them."""
    if read_record(path) is None:
        return None
    with pickles.reading(path), zipfile.ZipFile(path) as archive:
        if _FRAME_TIMES not in archive.namelist():
            return None
        with archive.open(_FRAME_TIMES) as member:
            return np.lib.format.read_array(member, allow_pickle=False)


def is_whole(path: pathlib.Path) -> bool:
    """Whether the file has all its parts, and each agrees with its checksum."""
    try:
        with pickles.reading(path), zipfile.ZipFile(path) as archive:
            return {*STREAMS, RECORD} <= {*archive.namelist()} and archive.testzip() is None
    except InputError:
        return False


def version_in(folder: pathlib.Path) -> int | None:
    """The version of the extractor that began to fill this folder, if one did."""
    records = filter(None, map(read_record, _feature_files(folder)))
    return next((record.extractor.version for record in records), None)


def check_folder(folder: pathlib.Path, extractor: Extractor) -> None:
    """Features of another kind are never replaced, nor mixed with these."""
    for file in _feature_files(folder):
        record = read_record(file)
        if (made := record and record.extractor) != extractor:
            raise InputError(
                f"{file} has features of {made or 'another program'}, not of {extractor}. "
                "Give --output a new folder."
            )


def check_source(path: pathlib.Path, video: pathlib.Path, stamp: str, source: Source) -> bool:
    """Refuses a file with another video's features.

    Returns:
        Whether it has those of other footage that lay at this video's path.
    """
    try:
        held = read_record(path)
    except InputError:  # Absent or damaged.
        return False
    if held and (held.stamp == stamp or (held.source and held.source.contents == source.contents)):
        return False
    if held and held.source and held.source.path == source.path:
        return True
    raise InputError(
        f"{path} holds features of another file than {video}, or of that one before it changed. "
        "To keep both, give --output another folder. To replace them, delete that file."
    )


def set_aside(path: pathlib.Path) -> None:
    """Keeps features whose video was changed or replaced, as a camera's card is each day."""
    kept = path.parent / _REPLACED / files.fingerprint(path)[:8] / path.name
    kept.parent.mkdir(parents=True, exist_ok=True)
    path.replace(kept)
    logger.warning("The video behind %s has changed. Its earlier features are now %s.", path, kept)


def _feature_files(folder: pathlib.Path) -> Iterator[pathlib.Path]:
    return (file for file in folder.rglob(_FEATURE_FILES) if _REPLACED not in file.parts)
