"""Features in one .npy or .npz file a video."""

import contextlib
import pathlib
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO

import numpy as np

from owtal_jax.core import suffixes
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.features.formats import extracted
from owtal_jax.core.features.formats.arrays import LazyArray, Reader, feature_keys
from owtal_jax.core.storage import pickles


def reader(path: pathlib.Path, found: Sequence[pathlib.Path]) -> Reader | None:
    arrays = [file for file in found if file.suffix.lower() in suffixes.NUMPY]
    return NumpyFiles(by_id(arrays, path)) if arrays else None


class NumpyFiles(Reader):
    def __init__(self, files: Mapping[str, pathlib.Path]) -> None:
        self.files = files

    def open(self, video_id: str) -> contextlib.AbstractContextManager[list[LazyArray]]:
        return open_file(self.files[video_id])


def by_id(files: Iterable[pathlib.Path], given: pathlib.Path) -> dict[str, pathlib.Path]:
    """Files by their path below the folder that was given, without the extension."""
    found: dict[str, pathlib.Path] = {}
    for file in files:
        below = file.relative_to(given.parent if file == given else given)
        video_id = below.with_suffix("").as_posix()
        if (first := found.setdefault(video_id, file)) != file:
            raise InputError(f"{first} and {file} are both video {video_id!r}. Remove one.")
    return found


@contextlib.contextmanager
def open_file(path: pathlib.Path) -> Iterator[list[LazyArray]]:
    with contextlib.ExitStack() as stack:
        if path.suffix.lower() == ".npy":
            yield [_stored(stack.enter_context(path.open("rb")))]
        else:
            archive = stack.enter_context(zipfile.ZipFile(path))
            members = _members(archive, path)
            yield [_stored(stack.enter_context(archive.open(name))) for name in members]


def _members(archive: zipfile.ZipFile, path: pathlib.Path) -> list[str]:
    if extracted.RECORD in archive.namelist():
        return list(extracted.STREAMS)
    by_key = {name.removesuffix(".npy"): name for name in archive.namelist()}
    if len(by_key) == 1:
        return list(by_key.values())
    if not (keys := feature_keys(by_key)):
        raise InputError(
            f"{path} holds the arrays [{some(by_key)}]. Save one video a file, "
            "under the key 'features', or under 'rgb' and 'flow'."
        )
    return [by_key[key] for key in keys]


def _stored(file: IO[bytes]) -> LazyArray:
    shape, dtype = pickles.read_header(file)
    file.seek(0)
    return LazyArray(shape, dtype, lambda: np.lib.format.read_array(file, allow_pickle=False))
