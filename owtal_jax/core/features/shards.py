"""The shard cache: a TFDS data set of a feature source, rebuilt when it or its labels change."""

import contextlib
import dataclasses
import errno
import fcntl
import logging
import os
import pathlib
import shutil
import uuid
import weakref
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from jaxtyping import Float

from owtal_jax.core.errors import InputError
from owtal_jax.core.features import builder
from owtal_jax.core.features.manifest import Manifest, Store
from owtal_jax.core.features.quiet_tensorflow import import_tensorflow
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.storage import files, locks

FORMAT_VERSION = 4
_VERIFIED_BYTES = 1 << 30  # A larger data set is read through only if a file of it was touched.

logger = logging.getLogger(__name__)
tf = import_tensorflow()


@dataclasses.dataclass(frozen=True)
class _Index:
    """index.json: which data set in the folder is current, and which file holds each video."""

    format_version: int
    stamp: str
    dataset: str
    manifest: Manifest
    files: dict[str, str]
    status: str
    checksum: str = ""


class Shards(Store):
    """Random access to a prepared data set, which no other job removes while this object lives."""

    folder: pathlib.Path

    def __init__(self, folder: pathlib.Path, index: _Index) -> None:
        self.manifest, self.folder = index.manifest, folder / index.dataset
        self.files = {video: os.fspath(self.folder / name) for video, name in index.files.items()}
        self._features = builder.tfds.builder_from_directory(self.folder).info.features
        path = tf.TensorSpec((), tf.string)
        self._load = tf.function(self.load, input_signature=[path], autograph=False)
        in_use = os.open(self.folder / "dataset_info.json", os.O_RDONLY)
        weakref.finalize(self, os.close, in_use)
        fcntl.flock(in_use, fcntl.LOCK_SH)

    def load(self, file: Any) -> Any:
        """The rows in one of the `files`, as TensorFlow operations."""
        record = tf.data.TFRecordDataset(file, buffer_size=0).get_single_element()
        return self._features.deserialize_example(record)["rows"]

    def read(self, video: str) -> Float[np.ndarray, "T D"]:
        return self._load(self.files[video]).numpy()


def prepare(
    source: FeatureSource,
    labels: builder.Labels,
    root: files.PathLike | None,
    origin: Sequence[str] = (),
) -> Shards:
    """The shards of the labelled videos, written first if they are absent, stale or damaged.

    Args:
        root: The cache of shards. A remote one gets a copy, as they are read from a disk.
        origin: The label files. Jobs with other files keep shards of their own.
    """
    ids, is_remote = sorted(labels), root is not None and files.is_remote(root)
    name = _digest(source.locations, ids, [os.path.realpath(path) for path in origin])
    stamp = _digest(FORMAT_VERSION, source.stamp(ids), sorted(labels.items()))
    base = root if root and not is_remote else files.cache_dir() / "shards"
    folder = pathlib.Path(base).expanduser().resolve() / name
    with locks.hold(files.open_path(folder), wait=True):
        shards = _open_current(folder, stamp) or _build(source, labels, folder, stamp)
        _remove_unused(folder, but=shards.folder)
    if root and is_remote:
        copy = files.open_path(root) / f"{name}-{stamp}"
        if not (copy / "features.json").exists():
            files.copy_tree(files.open_path(shards.folder), copy)
    return shards


def _open_current(folder: pathlib.Path, stamp: str) -> Shards | None:
    with contextlib.suppress(Exception):  # Damage surfaces in JSON, TFDS or TensorFlow.
        index = msgspec.convert(files.read_json(folder / "index.json"), _Index)
        if (index.stamp, index.checksum) == (stamp, _checksum(folder, index)):
            dataset = folder / index.dataset
            is_large = sum(file.stat().st_size for file in dataset.iterdir()) > _VERIFIED_BYTES
            is_trusted = is_large and _status(dataset) == index.status
            if is_trusted or _videos_in(dataset) == index.files:
                return Shards(folder, index)
    return None


def _build(
    source: FeatureSource, labels: builder.Labels, folder: pathlib.Path, stamp: str
) -> Shards:
    (folder / "index.json").unlink(missing_ok=True)
    _remove_unused(folder)
    store = Store(source, sorted(labels))
    logger.info("Writing shards of %d videos to %s", len(store.manifest.rows), folder)
    writer = builder.VideoFeatures(store, labels, folder / f"tfds-{uuid.uuid4().hex[:8]}")
    try:
        writer.write()
    except (OSError, tf.errors.OpError, RuntimeError) as error:  # TFDS wraps some in the last.
        _remove_unused(folder)
        raise InputError(_why_unwritten(error, folder)) from error
    source.close()
    dataset = pathlib.Path(writer.data_path)
    relative = os.fspath(dataset.relative_to(folder))
    index = _Index(
        FORMAT_VERSION, stamp, relative, store.manifest, _videos_in(dataset), _status(dataset)
    )
    index = dataclasses.replace(index, checksum=_checksum(folder, index))
    files.write_json(folder / "index.json", dataclasses.asdict(index), indent=None)
    return Shards(folder, index)


def _why_unwritten(error: Exception, folder: pathlib.Path) -> str:
    """TensorFlow's errors carry no errno, but they quote the system's words for it."""
    cause = " ".join(str(error).split())
    codes = [errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS]
    if os.fspath(folder) in str(error):  # These may also come from reading the user's files.
        codes += [errno.EACCES, errno.EPERM, errno.EIO]
    if any(os.strerror(code) in cause for code in codes):
        return (
            f"Shards cannot be written to {folder}: {cause}. Choose another place with "
            "--config.runtime.shard_dir."
        )
    return f"Making the shards failed with {type(error).__name__}: {cause}"


def _videos_in(dataset: pathlib.Path) -> dict[str, str]:
    """Each video's file. It reads every record, so TFRecord's checksums are verified too."""
    paths = sorted(dataset.glob("*.tfrecord-*"))
    video = {"video": tf.io.FixedLenFeature((), tf.string)}
    records = tf.data.TFRecordDataset(list(map(os.fspath, paths)), buffer_size=0)
    ids = records.map(lambda record: tf.io.parse_single_example(record, video)["video"])
    pairs = zip(ids.batch(len(paths)).get_single_element().numpy(), paths, strict=True)
    return {os.fsdecode(video_id): path.name for video_id, path in pairs}


def _remove_unused(folder: pathlib.Path, but: pathlib.Path | None = None) -> None:
    """Removes the data sets that no job has open."""
    for data_dir in set(folder.glob("tfds-*")).difference(but.parents if but else ()):
        with contextlib.suppress(BlockingIOError):
            for info in data_dir.glob("*/*/dataset_info.json"):
                with info.open("r+") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(data_dir)


def _checksum(folder: pathlib.Path, index: _Index) -> str:
    """Covers the index and TFDS's descriptions, in which a wrong digit would still be JSON."""
    described = [file.read_bytes() for file in sorted((folder / index.dataset).glob("*.json"))]
    return _digest(dataclasses.asdict(index) | {"checksum": ""}, described)


def _status(dataset: pathlib.Path) -> str:
    statuses = map(os.stat, sorted(dataset.iterdir()))
    return _digest([(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in statuses])


def _digest(*values: object) -> str:
    return files.digest(ascii(values).encode())
