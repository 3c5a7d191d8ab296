"""The shard cache: TFRecords with an offset index, rebuilt when their source changes."""

import contextlib
import dataclasses
import hashlib
import io
import logging
import os
import struct
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from etils import epath
from jaxtyping import Float

from owtal_jax.core.errors import InputError
from owtal_jax.core.features import builder
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.features.survey import SourceStore, Survey
from owtal_jax.core.storage import files, locks

FORMAT_VERSION = 1

logger = logging.getLogger(__name__)


class Shards:
    """Random access to prepared shards."""

    def __init__(self, folder: epath.Path, index: dict[str, Any]) -> None:
        self.survey = Survey.restore(index["survey"])
        self._folder = folder
        self._records = index["records"]
        self._features = builder.example_features(self.survey)
        # Open files stay readable even if another job replaces stale shards meanwhile.
        local = () if files.is_remote(folder) else index["sizes"]
        self._open = {name: io.FileIO(folder / name) for name in local}

    def __del__(self) -> None:
        for file in getattr(self, "_open", {}).values():
            file.close()

    def read(self, video: str) -> Float[np.ndarray, "T D"]:
        name, offset, length = self._records[video]
        if name in self._open:
            record = os.pread(self._open[name].fileno(), length, offset)
        else:
            with (self._folder / name).open("rb") as file:
                file.seek(offset)
                record = file.read(length)
        return self._features.deserialize_example_np(record)["rows"]

    def verify(self) -> bool:
        """Whether every video still has the contents that were written."""
        try:
            return all(
                Survey.checksum(self.read(video)) == checksum
                for video, checksum in self.survey.checksums.items()
            )
        except Exception:  # A damaged record fails in protobuf, TFDS or NumPy.
            return False


def prepare(source: FeatureSource, ids: Sequence[str], root: files.PathLike | None) -> Shards:
    """The shards of these videos, written first if they are absent, stale or damaged."""
    base, stamp = files.open_path(root or files.cache_dir() / "shards"), source.stamp(ids)
    # Hosts that share a bucket each see their own copy of the source, so none replaces another's.
    origin = (source.locations, sorted(ids), files.is_remote(base) and stamp)
    folder = base / hashlib.sha256(ascii(origin).encode()).hexdigest()[:16]
    with locks.hold(folder, wait=True):
        if shards := _open_current(folder, stamp):
            return shards
        store = SourceStore(source, Survey.of(source, ids))
        logger.info("Writing shards of %d videos to %s", len(store.survey.rows), folder)
        index = _build(store, folder) | {"stamp": stamp}
        source.close()
        files.write_json(folder / "index.json", index, indent=None)
        return Shards(folder, index)


def _open_current(folder: epath.Path, stamp: str) -> Shards | None:
    with contextlib.suppress(InputError, OSError, KeyError, TypeError):
        index = files.read_json(folder / "index.json")
        if (index["format_version"], index["stamp"]) != (FORMAT_VERSION, stamp):
            return None
        shards = Shards(folder, index)
        untouched = all(_status(folder / name) == seen for name, seen in index["sizes"].items())
        if untouched or shards.verify():
            return shards
    return None


def _status(shard: epath.Path) -> list[int]:
    if files.is_remote(shard):
        return [shard.stat().length, shard.stat().mtime]
    return [os.stat(shard).st_size, os.stat(shard).st_mtime_ns]


def _build(store: SourceStore, folder: epath.Path) -> dict[str, Any]:
    (folder / "index.json").unlink(missing_ok=True)
    for stale in folder.glob("tfds-*"):
        stale.rmtree()
    data_dir = folder / f"tfds-{uuid.uuid4().hex[:8]}"
    records = {}
    with files.locally(data_dir) as local:
        dataset = builder.VideoFeatures(store, local)
        try:
            dataset.write()
        except Exception as error:  # TensorFlow has its own classes for a full disk.
            local.rmtree(missing_ok=True)
            raise InputError(
                f"Shards cannot be written to {local}: {error}. Free some space, or choose "
                "another place with --config.runtime.shard_dir."
            ) from error
        for shard in dataset.data_path.glob("*.tfrecord-*"):
            name = os.path.relpath(shard, local.parent)
            for offset, record in _records(shard):
                video = dataset.info.features.deserialize_example_np(record)["video"].decode()
                records[video] = (name, offset, len(record))
    sizes = {name: _status(folder / name) for name in {record[0] for record in records.values()}}
    survey = dataclasses.asdict(store.survey)
    return {"format_version": FORMAT_VERSION, "survey": survey, "records": records, "sizes": sizes}


def _records(shard: epath.Path) -> Iterator[tuple[int, bytes]]:
    """Each record's offset and bytes. TFRecord frames one as length, CRC, data, CRC."""
    with shard.open("rb") as file:
        while header := file.read(12):
            offset = file.tell()
            yield offset, file.read(struct.unpack("<Q", header[:8])[0])
            file.read(4)
