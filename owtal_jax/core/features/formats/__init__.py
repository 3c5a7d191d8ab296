"""Feature formats: one module each, and one line in the table here."""

import logging
import pathlib

from owtal_jax.core.errors import InputError
from owtal_jax.core.features.formats import hdf5, numpy_files, thumos_joint, video_files
from owtal_jax.core.features.formats.arrays import Reader
from owtal_jax.core.storage import files, pickles

# Each takes a path and the files under it. The first that gives a Reader is used.
FORMATS = (
    thumos_joint.reader,
    numpy_files.reader,
    video_files.reader,
    hdf5.reader,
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
            f"{path} is not a .npy, .npz or HDF5 file, nor a video such as an .mp4. "
            "Save the features as one of these."
        )
    if reader is None or not reader.files:
        raise NothingToReadError(
            f"{where} holds no features or videos. Give a folder of videos, one of .npy or .npz "
            "files, or an HDF5 file."
        )
    videos = sum(file.suffix.lower() in video_files.SUFFIXES for file in found)
    if videos > len(reader.files):
        logger.warning(
            "%s holds features such as %s, so its %d videos are not read. Move either elsewhere.",
            *(path, next(iter(reader.files.values())).name, videos),
        )
    return reader
