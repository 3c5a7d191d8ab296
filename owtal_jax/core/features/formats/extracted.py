"""One video's extracted features: an .npz file that also says how they were made."""

import dataclasses
import json
import pathlib
import zipfile

import numpy as np
from jaxtyping import Float

from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files, pickles

FORMAT_VERSION = 1
RECORD = "extraction.json"
STREAMS = ("appearance.npy", "motion.npy")

_FEATURE_FILES = "[!.]*.np[yz]"
_MAX_RECORD_BYTES = 1 << 16


@dataclasses.dataclass(frozen=True)
class Record:
    """How a video's features were made. `stamp` changes when the video's file does."""

    extractor: Extractor
    duration_s: float
    stamp: str


def write(
    path: pathlib.Path,
    record: Record,
    appearance: Float[np.ndarray, "T A"],
    motion: Float[np.ndarray, "T M"],
) -> None:
    with files.replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, rows in zip(STREAMS, (appearance, motion), strict=True):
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
        return Record(
            Extractor(**stored["extractor"]), float(stored["duration_s"]), stored["stamp"]
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} has a damaged {RECORD}. Extract the video again.") from error


def is_whole(path: pathlib.Path) -> bool:
    """Whether the file has all its parts, and each agrees with its checksum."""
    try:
        with pickles.reading(path), zipfile.ZipFile(path) as archive:
            return archive.namelist() == [*STREAMS, RECORD] and archive.testzip() is None
    except InputError:
        return False


def version_in(folder: pathlib.Path) -> int | None:
    """The version of the extractor that began to fill this folder, if one did."""
    records = filter(None, map(read_record, folder.rglob(_FEATURE_FILES)))
    return next((record.extractor.version for record in records), None)


def check_folder(folder: pathlib.Path, extractor: Extractor) -> None:
    """Features of another kind are never replaced, nor mixed with these."""
    for file in folder.rglob(_FEATURE_FILES):
        record = read_record(file)
        if (made := record and record.extractor) != extractor:
            raise InputError(
                f"{file} has features of {made or 'another program'}, not of {extractor}. "
                "Give --output a new folder."
            )
