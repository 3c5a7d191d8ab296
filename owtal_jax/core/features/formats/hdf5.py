"""Features in one HDF5 file: a dataset or a group for each video, at any depth."""

import collections
import contextlib
import functools
import pathlib
import posixpath
from collections.abc import Iterator, Sequence

import h5py
import numpy as np

from owtal_jax.core.annotations.records import canonical_subset
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.formats.arrays import LazyArray, Reader, feature_keys

# Groups with these names hold videos, even when they hold only one. The root's name is empty.
_COLLECTIONS = ("", "train", "val", "test", "videos", "features")


def reader(path: pathlib.Path, found: Sequence[pathlib.Path]) -> Reader | None:
    is_hdf5 = path.is_file() and (path.suffix.lower() in (".h5", ".hdf5") or h5py.is_hdf5(path))
    return Hdf5File(path) if is_hdf5 else None


class Hdf5File(Reader):
    def __init__(self, path: pathlib.Path) -> None:
        self._path = path
        self._handle: h5py.File | None = None
        self._datasets: dict[str, list[str]] = {}
        with h5py.File(path, "r") as file:
            for video_id, names in _videos(_datasets_by_group(file)):
                if (first := self._datasets.setdefault(video_id, names)) != names:
                    raise InputError(
                        f"{path}: {first[0]} and {names[0]} are both video {video_id!r}. Keep one "
                        "dataset a video, or call the one in each video's group 'features'."
                    )
        self.files = dict.fromkeys(self._datasets, path)

    @contextlib.contextmanager
    def open(self, video_id: str) -> Iterator[list[LazyArray]]:
        if self._handle is None:
            self._handle = h5py.File(self._path, "r")
        datasets = [self._handle[name] for name in self._datasets[video_id]]
        yield [
            LazyArray(dataset.shape or (), dataset.dtype, functools.partial(np.asarray, dataset))
            for dataset in datasets
        ]

    def close(self) -> None:
        if self._handle is not None:
            self._handle.close()
            self._handle = None


def _datasets_by_group(file: h5py.File) -> dict[str, list[str]]:
    groups = collections.defaultdict(list)

    def add(name: str) -> None:
        if isinstance(file.get(name), h5py.Dataset):
            groups[posixpath.dirname(name)].append(posixpath.basename(name))

    file.visit_links(add)
    return groups


def _videos(groups: dict[str, list[str]]) -> Iterator[tuple[str, list[str]]]:
    """Each video's id, and the paths of its datasets."""
    uses = collections.Counter(key for keys in groups.values() for key in keys)
    for group, keys in groups.items():
        name = posixpath.basename(group)
        # A dataset name that recurs, or is the file's only one, says nothing about the video.
        is_lone = len(keys) == 1 and (uses[keys[0]] > 1 or len(uses) == 1)
        own = keys if is_lone else feature_keys(keys)
        if own and canonical_subset(name) not in _COLLECTIONS:
            yield name, [f"{group}/{key}" for key in own]
        else:
            yield from ((key, [f"{group}/{key}"]) for key in keys)
