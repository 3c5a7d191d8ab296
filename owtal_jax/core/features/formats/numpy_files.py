"""Features in one .npy or .npz file a video."""

import collections
import contextlib
import pathlib
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np

from owtal_jax.core import suffixes
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.features.formats import extracted
from owtal_jax.core.features.formats.arrays import LazyArray, Reader, feature_keys
from owtal_jax.core.storage import pickles


def reader(path: pathlib.Path, found: Sequence[pathlib.Path]) -> Reader | None:
    arrays = [file for file in found if file.suffix.lower() in suffixes.NUMPY]
    return NumpyFiles(arrays, path if path.is_dir() else None) if arrays else None


class NumpyFiles(Reader):
    """Each file's stem is its video's id. Extracted features have the ids of their videos."""

    def __init__(self, files: Sequence[pathlib.Path], folder: pathlib.Path | None = None) -> None:
        # Other files of one name in two folders are more likely two streams than two videos.
        repeats = len({file.stem for file in files}) < len(files)
        self.files = by_id(files, folder if repeats and extracted.read_record(files[0]) else None)

    def open(self, video_id: str) -> contextlib.AbstractContextManager[list[LazyArray]]:
        return open_file(self.files[video_id])


def by_id(files: Iterable[pathlib.Path], folder: pathlib.Path | None) -> dict[str, pathlib.Path]:
    """Files by their stem or, if it recurs and `folder` is given, by their path in the folder."""
    files = list(files)
    uses = collections.Counter(file.stem for file in files)
    found: dict[str, pathlib.Path] = {}
    for file in files:
        video_id = file.stem
        if folder and uses[video_id] > 1:
            video_id = file.relative_to(folder).with_suffix("").as_posix()
        if (first := found.setdefault(video_id, file)) != file:
            streams = "" if folder else "; if they are two streams, give their folders as two paths"
            raise InputError(
                f"{first} and {file} are both video {video_id!r}. Remove one{streams}."
            )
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
