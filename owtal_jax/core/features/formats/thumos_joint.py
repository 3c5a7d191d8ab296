"""Thumos14reduced's features: one pickled array of videos, named by the annotation folder."""

import contextlib
import os
import pathlib
from collections.abc import Iterator, Sequence

import numpy as np
from etils import epath

from owtal_jax.core.annotations.formats import thumos_reduced
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.formats.arrays import LazyArray, Reader
from owtal_jax.core.storage import pickles

FILE_NAME = "Thumos14reduced-I3D-JOINTFeatures.npy"


def reader(path: pathlib.Path, found: Sequence[pathlib.Path]) -> Reader | None:
    """Takes the file of the published name, or a lone .npy file that is a pickled list."""
    if named := [file for file in found if file.name == FILE_NAME]:
        return JointFile(named[0])
    if path.is_dir() or path.suffix.lower() != ".npy":
        return None
    with path.open("rb") as file:
        shape, dtype = pickles.read_header(file)
    return JointFile(path) if dtype.hasobject and len(shape) == 1 else None


class JointFile(Reader):
    """The whole file is loaded at the first read, and kept until `close`."""

    def __init__(self, path: pathlib.Path) -> None:
        self._path = path
        names = _find_names(path)
        self.index_files = (names,)
        self._videos: dict[str, np.ndarray] = {}
        self.files = dict.fromkeys(thumos_reduced.read_ids(epath.Path(names)), path)
        with path.open("rb") as file:
            shape, _ = pickles.read_header(file)
        if shape[:1] != (len(self.files),):
            raise InputError(
                f"{path} has shape {shape}, but {names} names {len(self.files)} "
                "videos. Take both from the same download."
            )

    @contextlib.contextmanager
    def open(self, video_id: str) -> Iterator[list[LazyArray]]:
        if not self._videos:
            self._videos = dict(zip(self.files, pickles.read_npy(self._path), strict=True))
        array = np.asarray(self._videos[video_id])
        yield [LazyArray(array.shape, array.dtype, array.copy)]

    def close(self) -> None:
        self._videos = {}


def _find_names(path: pathlib.Path) -> pathlib.Path:
    # The file is often a link to a larger disk, and the folder may be at either end of it.
    for spelling in (pathlib.Path(os.path.abspath(path)), path.resolve()):
        for folder in spelling.parents[:2]:
            if (names := folder / thumos_reduced.FOLDER / thumos_reduced.NAMES_FILE).exists():
                return names
    raise InputError(
        f"{path} is a list of videos without names. Put the {thumos_reduced.FOLDER} folder, with "
        f"its {thumos_reduced.NAMES_FILE}, beside it, or save one plain .npy file a video."
    )
