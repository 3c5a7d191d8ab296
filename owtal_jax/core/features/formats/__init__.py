"""Feature formats: one module each, and one line in the table here."""

import logging
import pathlib

from owtal_jax.core import suffixes
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.features.formats import (
    csv_files,
    hdf5,
    notices,
    numpy_files,
    pickled,
    suffixed,
    thumos_joint,
    video_files,
)
from owtal_jax.core.features.formats.arrays import Reader
from owtal_jax.core.storage import files, pickles

# Each takes a path and the files under it. The first that gives a Reader is used.
FORMATS = (
    thumos_joint.reader,
    numpy_files.reader,
    video_files.by_extension,
    hdf5.reader,
    pickled.reader,
    csv_files.reader,
    video_files.by_content,
)

logger = logging.getLogger(__name__)


class NothingToReadError(InputError):
    """A place with neither features nor videos, which may yet be filled."""


def open_reader(where: files.PathLike) -> Reader:
    """The features, or the videos, in a file or folder."""
    if files.is_remote(where):
        raise InputError(f"{where} is remote. Copy the features to a disk, or mount the bucket.")
    with pickles.reading(where):
        found = list(files.find_files(path := pathlib.Path(where).expanduser()))
        reader = next(filter(None, (recognise(path, found) for recognise in FORMATS)), None)
    if reader is None and not path.is_dir():
        raise InputError(
            f"{path} is not a .npy, .npz, .pt, .pkl, CSV or HDF5 file, nor a video such as an "
            ".mp4. Save the features as one of these."
        )
    if reader and path.is_dir() and not isinstance(reader, video_files.VideoFiles):
        reader = suffixed.grouped(reader, path)
        _name_unused(path, found, reader)
    if reader is None or not reader.files:
        others = f", only {some(file.name for file in found)}" if found and path.is_dir() else ""
        raise NothingToReadError(
            f"{where} holds no features or videos{others}. Give a folder of videos, one of .npy, "
            ".npz, .pt, .pkl or CSV files, or an HDF5 file."
        )
    return reader


def _name_unused(folder: pathlib.Path, found: list[pathlib.Path], reader: Reader) -> None:
    used = {file for video in reader.files for file in reader.behind(video)}
    annotations = {file.parent.name for file in reader.index_files}
    unused = [file for file in found if file not in used and file.parent.name not in annotations]
    if not (unused and used):
        return
    example = next(iter(reader.files.values())).name
    videos = {file for file in unused if file.suffix.lower() in suffixes.VIDEO}
    if len(videos) > len(reader.files):
        logger.warning(
            "%s holds features such as %s, so its %d videos are not read. Move either elsewhere.",
            *(folder, example, len(videos)),
        )
        unused = [file for file in unused if file not in videos]
    notices.left_out(folder, unused, f"for not being features like {example}")
