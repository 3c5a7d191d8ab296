"""Tells the layout of the features, or the videos, under a path."""

import contextlib
import logging
import pathlib
from collections.abc import Callable, Mapping
from typing import Protocol

import h5py

from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.formats import hdf5, numpy_files, thumos_joint, video_files
from owtal_jax.core.features.formats.arrays import Stored
from owtal_jax.core.storage import pickles
from owtal_jax.core.storage.files import PathLike, is_remote

ChooseExtractor = Callable[[], Extractor]

logger = logging.getLogger(__name__)


class Store(Protocol):
    """The videos under one path."""

    @property
    def files(self) -> Mapping[str, pathlib.Path]:
        """The file that holds each video."""

    def index_files(self) -> list[pathlib.Path]:
        """Other files that decide which rows an id gets."""

    def open(self, video_id: str) -> contextlib.AbstractContextManager[list[Stored]]:
        """The video's array, or its RGB and flow arrays."""

    def close(self) -> None: ...


def open_store(path: PathLike, choose: ChooseExtractor) -> Store:
    if is_remote(path):
        raise InputError(f"{path} is remote. Copy the features to a disk, or mount the bucket.")
    with pickles.reading(path):
        store = _choose_store(pathlib.Path(path).expanduser(), choose)
    if not store.files:
        raise InputError(
            f"{path} holds no features or videos. Give a folder of videos, one of .npy or .npz "
            "files, or an HDF5 file."
        )
    return store


def _choose_store(path: pathlib.Path, choose: ChooseExtractor) -> Store:
    if path.is_dir():
        return _folder_store(path, choose)
    if not path.exists():
        raise FileNotFoundError(path)
    suffix = path.suffix.lower()
    if suffix == ".npy" and thumos_joint.matches(path):
        return thumos_joint.JointFile(path)
    if suffix in numpy_files.SUFFIXES:
        return numpy_files.NumpyFiles([path])
    if suffix in (*video_files.SUFFIXES, *video_files.AUDIO_SUFFIXES):
        return video_files.VideoFiles(video_files.find_videos(path), choose)
    if suffix in (".h5", ".hdf5") or h5py.is_hdf5(path):
        return hdf5.Hdf5File(path)
    raise InputError(
        f"{path} is not a .npy, .npz or HDF5 file, nor a video such as an .mp4. "
        "Save the features as one of these."
    )


def _folder_store(folder: pathlib.Path, choose: ChooseExtractor) -> Store:
    found = list(numpy_files.find_files(folder, (*numpy_files.SUFFIXES, *video_files.SUFFIXES)))
    arrays = [file for file in found if file.suffix.lower() in numpy_files.SUFFIXES]
    if not arrays:
        return video_files.VideoFiles(numpy_files.by_id(found, folder), choose)
    if len(found) > 2 * len(arrays):
        logger.warning(
            "%s holds features such as %s, so its %d videos are not read. Move either elsewhere.",
            *(folder, arrays[0].name, len(found) - len(arrays)),
        )
    joint = next((file for file in arrays if file.name == thumos_joint.FILE_NAME), None)
    return thumos_joint.JointFile(joint) if joint else numpy_files.NumpyFiles(arrays, folder)
