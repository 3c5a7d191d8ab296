"""The TFDS builder: one example for each video, with its labels, in a TFRecord file of its own.

A batch names its videos by seed and step, which is what makes resuming exact. TFRecord cannot
seek to a record, so the file takes that part.
"""

import collections
import contextlib
import dataclasses
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from owtal_jax.core.annotations.records import Query, Video
from owtal_jax.core.features.manifest import Store
from owtal_jax.core.features.quiet_tensorflow import import_tensorflow, import_tfds

tfds = import_tfds()

Labels = Mapping[str, Sequence[Video | Query]]  # The records of each video, by the store's id.


class _OneExampleEach(tfds.core.utils.shard_utils.ShardConfig):  # type: ignore[name-defined]
    def get_number_shards(self, total_size: int, num_examples: int, **_: Any) -> int:
        return num_examples


class VideoFeatures(tfds.core.GeneratorBasedBuilder):  # type: ignore[name-defined]
    """Each video's rows, exactly as stored, and its annotations. The splits are their subsets."""

    VERSION = tfds.core.Version("2.0.0")

    def __init__(self, store: Store, labels: Labels, data_dir: Any) -> None:
        self._store, self._labels = store, labels
        records = [record for records in labels.values() for record in records]
        videos = [record for record in records if isinstance(record, Video)]
        names = {name for v in videos for name in (*v.labels, *(s.label for s in v.segments))}
        self._classes = {name: index for index, name in enumerate(sorted(names))}
        self._has_queries = len(videos) < len(records)
        super().__init__(data_dir=data_dir, file_format="tfrecord")

    def write(self) -> None:
        import_tensorflow()
        tfds.disable_progress_bar()
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        config.get_shard_config = _OneExampleEach  # `num_shards` would be the same for all splits.
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS announces a "download" there.
            self.download_and_prepare(download_config=config)

    def _info(self) -> Any:
        kinds, manifest = tfds.features, self._store.manifest
        shape, dtype = (None, sum(manifest.stream_widths)), np.dtype(manifest.dtype).type
        features = {
            "video": kinds.Text(),
            "rows": kinds.Tensor(shape=shape, dtype=dtype, encoding="bytes"),
            "subset": kinds.Text(),
            "duration_s": np.float32,
        }
        times = {"start_s": np.float32, "end_s": np.float32}
        if self._classes:
            label = kinds.ClassLabel(names=map(_encodable, self._classes))
            features["labels"] = kinds.Sequence(label)
            features["segments"] = kinds.Sequence(times | {"label": label})
        if self._has_queries:
            features["queries"] = kinds.Sequence(times | {"text": kinds.Text()})
        return tfds.core.DatasetInfo(builder=self, features=kinds.FeaturesDict(features))

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[tuple[int, Any]]]:
        splits = collections.defaultdict(list)
        for video in self._store.manifest.rows:
            is_valid = re.fullmatch(r"[a-z]\w{,40}", name := self._subset(video), re.ASCII)
            splits[name if is_valid and name != "all" else "videos"].append(video)
        return {name: self._generate_examples(videos) for name, videos in splits.items()}

    def _generate_examples(self, videos: Sequence[str]) -> Iterator[tuple[int, Any]]:
        manifest = self._store.manifest
        for key, video in enumerate(videos):
            records: Sequence[Any] = self._labels.get(video, ())
            durations = (*(record.duration_s for record in records), manifest.durations.get(video))
            example = {
                "video": os.fsencode(video),
                "rows": self._store.read(video).astype(manifest.dtype, copy=False),
                "subset": _encodable(self._subset(video)),
                "duration_s": next(filter(None, durations), 0.0),
            }
            if self._classes:
                example["labels"] = [self._classes[name] for r in records for name in r.labels]
                example["segments"] = [
                    dataclasses.asdict(segment) | {"label": self._classes[segment.label]}
                    for record in records
                    for segment in record.segments
                ]
            if self._has_queries:
                example["queries"] = [
                    {"start_s": start_s, "end_s": end_s, "text": _encodable(query.text)}
                    for query in records
                    for start_s, end_s in query.moments
                ]
            yield key, example

    def _subset(self, video: str) -> str:
        return next((record.subset or "" for record in self._labels.get(video, ())), "")


def _encodable(text: str) -> str:
    """A name that was not UTF-8 on disk arrives with surrogates."""
    return text.encode(errors="backslashreplace").decode()
