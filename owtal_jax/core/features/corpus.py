"""A list of videos with their features, and how a config's sources become two such lists."""

import dataclasses
import functools
import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from owtal_jax.core.annotations.ids import warn_of_namesakes
from owtal_jax.core.annotations.records import Query, Video
from owtal_jax.core.config.options import DataOptions
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.features import quiet_tensorflow
from owtal_jax.core.features.manifest import Manifest, Store
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.storage import files

logger = logging.getLogger(__name__)

_VIDEOS_FOR_STATISTICS = 1000


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Videos by position. `keys` maps their annotated ids, in order, to the store's."""

    keys: dict[str, str]
    store: Store
    spec: FeatureSpec

    def __len__(self) -> int:
        return len(self.keys)

    @functools.cached_property
    def _stored(self) -> tuple[str, ...]:
        return tuple(self.keys.values())

    @functools.cached_property
    def lengths(self) -> Int[np.ndarray, " N"]:
        return np.array([self.store.manifest.rows[key] for key in self.keys.values()], int)

    @property
    def checksums(self) -> dict[str, str]:
        return {video: self.store.manifest.checksums[key] for video, key in self.keys.items()}

    @property
    def durations(self) -> dict[str, float]:
        """The true durations in seconds, which only extracted features record."""
        known = self.store.manifest.durations
        return {video: known[key] for video, key in self.keys.items() if key in known}

    def read(self, position: int) -> Float[np.ndarray, "T D"]:
        """One video's rows, ready for the network."""
        key = self._stored[position]
        return self.spec.prepare(self.store.read(key), key)

    def subset(self, ids: Sequence[str]) -> "Corpus":
        return Corpus({video: self.keys[video] for video in ids}, self.store, self.spec)

    def fingerprint(self) -> str:
        """Depends on the videos' contents, and not on where or how they are stored."""
        return files.digest(repr(self.checksums).encode())

    def fit_spec(self, spec: FeatureSpec, scale: float | None) -> FeatureSpec:
        """The spec with the given scale or, without one, standardized on these videos."""
        if scale is not None:
            return spec.scaled(scale)
        keys = self._stored[:: -(-len(self) // _VIDEOS_FOR_STATISTICS)]
        return spec.standardized(self.store.read(key) for key in keys)


def open_corpora(
    data: DataOptions,
    train_ids: Sequence[str],
    test_ids: Sequence[str],
    shard_dir: str | None,
    use_shards: bool = True,
    records: Sequence[Video | Query] = (),
) -> tuple[Corpus, Corpus]:
    """Checks the features of the training and test videos, leaving out those that have none.

    Args:
        use_shards: False reads the user's files themselves, as is done without TensorFlow.
        records: The annotations, which the shards carry for other programs to read.
    """

    origin = (*data.annotations, *data.test_annotations)

    def corpus_of(
        paths: Sequence[str], ids: Sequence[str], like: Extractor | None = None
    ) -> Corpus:
        source = FeatureSource(paths, lambda: like) if like else open_source(paths, data)
        keys = {video: key for video in ids if (key := source.find(video)) is not None}
        if not keys:
            raise InputError(
                f"{source.description} holds none of the annotated videos. It has "
                f"{some(source.ids, 3)}; the annotations name {some(ids, 3)}."
            )
        warn_of_namesakes(keys, source.description)
        labels: dict[str, list[Video | Query]] = {key: [] for key in keys.values()}
        for record in records:
            if record.video in keys:
                labels[keys[record.video]].append(record)
        store: Store
        if use_shards and quiet_tensorflow.is_installed():
            from owtal_jax.core.features import shards

            store = shards.prepare(source, labels, shard_dir, origin)
        else:
            store = Store(source, sorted(labels))
        _report_missing(ids, keys, store.manifest, data, source.description)
        usable = {video: key for video, key in keys.items() if key in store.manifest.rows}
        return Corpus(usable, store, _spec(store.manifest, data, source.description))

    if data.test_features and test_ids:
        train = corpus_of(data.features, train_ids)
        test = corpus_of(data.test_features, test_ids, like=train.spec.extractor)
        if train.spec.width != test.spec.width:
            raise InputError(
                f"data.features has {train.spec.width} channels but data.test_features has "
                f"{test.spec.width}. Both need the same kind of features."
            )
        if train.spec.extractor != test.spec.extractor:
            raise InputError(
                f"data.features has {train.spec.expected} but data.test_features has "
                f"{test.spec.expected}. Extract both in the same way."
            )
    else:
        train = test = corpus_of(data.features, [*train_ids, *test_ids])
    train = train.subset([video for video in train_ids if video in train.keys])
    test = test.subset([video for video in test_ids if video in test.keys])
    for name, ids, corpus in (("training", train_ids, train), ("test", test_ids, test)):
        if ids and not corpus:
            raise InputError(
                f"No {name} video has features: not {some(ids, 3)}. "
                "Check data.features and data.test_features."
            )
    _check_disjoint(train, test)
    return train, test


def open_source(paths: Sequence[str], data: DataOptions) -> FeatureSource:
    """The features under the paths, or the videos with the config's extractor."""
    return FeatureSource(
        paths, lambda: Extractor.of(data.extractor, data.stride_s, data.extractor_version)
    )


def _report_missing(
    ids: Sequence[str], keys: dict[str, str], manifest: Manifest, data: DataOptions, where: str
) -> None:
    absent = [video for video in dict.fromkeys(ids) if video not in keys]
    empty = [video for video, key in keys.items() if key not in manifest.rows]
    for videos, fault in ((absent, "no features"), (empty, "no rows")):
        if videos and not data.skip_missing:
            raise InputError(
                f"{where} has {fault} for {len(videos)} annotated videos: "
                f"{some(videos)}. Add them, or set --config.data.skip_missing=true."
            )
        if videos:
            logger.warning(
                "Skipped %d videos with %s in %s: %s.",
                *(len(videos), fault, where, some(videos)),
            )


def _spec(manifest: Manifest, data: DataOptions, where: str) -> FeatureSpec:
    if (made := manifest.extractor) is None:
        return FeatureSpec(manifest.stream_widths, stride_s=data.stride_s)
    asked = dataclasses.replace(made, stride_s=data.stride_s or made.stride_s)
    asked = dataclasses.replace(asked, version=data.extractor_version or made.version)
    if data.extractor:
        asked = Extractor.of(data.extractor, asked.stride_s, asked.version)
    if asked != made:
        raise InputError(
            f"{where} holds features of {made}, but the config asks for {asked}. Leave out "
            "data.extractor, data.extractor_version and data.stride_s, or extract again."
        )
    return FeatureSpec(manifest.stream_widths, stride_s=made.stride_s, extractor=asked)


def _check_disjoint(train: Corpus, test: Corpus) -> None:
    trained = train.checksums
    if shared := [video for video, sum_ in test.checksums.items() if trained.get(video) == sum_]:
        raise InputError(
            f"{len(shared)} videos are in both the training and the test set: {some(shared)}. "
            "Keep each in one, or the scores will not mean much."
        )
    contents = set(trained.values())
    if copies := [video for video, sum_ in test.checksums.items() if sum_ in contents]:
        logger.warning(
            "%d test videos have the same features as a training video: %s.",
            *(len(copies), some(copies)),
        )
