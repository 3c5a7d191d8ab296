"""Which videos train and which test: the config's subsets, or else a seeded draw."""

import collections
import dataclasses
import hashlib
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Generic

from owtal_jax.core import annotations
from owtal_jax.core.annotations.records import Record, Video
from owtal_jax.core.config.options import DataOptions
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.features.sources import FeatureSource

TEST_SHARE = 0.2

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Labelled(Generic[Record]):
    """A config's annotations. `is_drawn`: they name no test set, so one was drawn from them."""

    train: list[Record]
    test: list[Record]
    unused: list[Record]
    is_drawn: bool = False

    def videos(self, with_unused: bool = False) -> list[str]:
        records = (*self.train, *self.test, *(self.unused if with_unused else ()))
        return list(dict.fromkeys(record.video for record in records))


def require_data(data: DataOptions) -> None:
    for key in ("features", "annotations", "test_features", "test_annotations", "durations"):
        paths = getattr(data, key)
        if absent := [path for path in paths if not os.path.exists(os.path.expanduser(path))]:
            problem = f"data.{key}: {absent[0]} does not exist."
        elif not paths and key in ("features", "annotations"):
            problem = f"data.{key} is not set."
        else:
            continue
        remedy = data.how_to_obtain or f"Give its path with --config.data.{key}=PATH."
        raise InputError(f"{problem}\n{remedy}")


def read_train_and_test(
    data: DataOptions, read: Callable[[Sequence[str], Sequence[str]], list[Record]], seed: int
) -> Labelled[Record]:
    """The annotations of the training and test subsets, by `read(paths, durations)`."""
    require_data(data)
    records = read(data.annotations, data.durations)
    names_a_test_set = data.test_annotations or data.test_features or any(r.subset for r in records)
    if data.test_subsets and not names_a_test_set:
        return _with_drawn_test_set(records, data, seed)
    train: list[Record] = annotations.select(records, data.train_subsets, "data.train_subsets")
    test: list[Record] = []
    if data.test_subsets:
        pool = read(data.test_annotations, data.durations) if data.test_annotations else records
        test = annotations.select(pool, data.test_subsets, "data.test_subsets")
    used = {record.subset for record in (*train, *test)}
    unused = [record for record in records if record.subset not in used]
    if counts := collections.Counter(record.subset or "none" for record in unused):
        logger.info("Subsets not used: %s.", some(f"{name} ({n})" for name, n in counts.items()))
    return Labelled(train, test, unused)


def _with_drawn_test_set(records: list[Record], data: DataOptions, seed: int) -> Labelled[Record]:
    source = FeatureSource(data.features)  # A row without a file would only shrink the test set.
    labels = {
        record.video: record.labels if isinstance(record, Video) else ()
        for record in records
        if source.find(record.video) is not None
    }
    held = hold_out(labels, TEST_SHARE, seed)
    if any(labels.values()) and not any(labels[video] for video in held):
        held = set()  # Videos with no action cannot be scored alone.
    if held:
        logger.info(
            "The annotations name no subsets, so %d of the %d videos are held out for testing, "
            "drawn with seed %d. To train on all, set --config.data.test_subsets=''.",
            *(len(held), len(labels), seed),
        )
    elif labels:
        logger.warning("There are too few videos to hold any out, so nothing is tested.")
    train = [record for record in records if record.video not in held]
    test = [record for record in records if record.video in held]
    return Labelled(train, test, [], is_drawn=True)


def hold_out(labels: Mapping[str, Sequence[str]], share: float, seed: int) -> set[str]:
    """About `share` of the videos, spread over the labels, and never a label's last video."""
    if not share:
        return set()

    def lot(video: str) -> bytes:
        return hashlib.sha256(f"{seed}/{video}".encode()).digest()

    left = collections.Counter(label for names in labels.values() for label in names)
    held: set[str] = set()
    # Walking videos of the same labels together, every 1/share-th one falls due.
    order = sorted(labels, key=lambda video: (tuple(labels[video]), lot(video)))
    for seen, video in enumerate(order, start=1):
        due = round(share * seen) > len(held) and len(held) < len(order) - 1
        if due and all(left[label] > 1 for label in labels[video]):
            held.add(video)
            left.subtract(labels[video])
    return held
