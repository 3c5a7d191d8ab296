"""Choosing videos or queries by the name of their subset."""

from collections.abc import Sequence
from typing import TypeVar

from owtal_jax.core.annotations.records import Query, Video
from owtal_jax.core.errors import InputError, suggest

Record = TypeVar("Record", Video, Query)

_SYNONYMS = {"training": "train", "validation": "val", "testing": "test"}


def canonical(subset: str) -> str:
    folded = subset.strip().casefold()
    return _SYNONYMS.get(folded, folded)


def select(records: Sequence[Record], subsets: Sequence[str], where: str) -> list[Record]:
    """The records of these subsets, or all where none has a subset. `where` names their file."""
    present = {record.subset for record in records if record.subset}
    if not present:
        return list(records)
    for subset in subsets:
        if canonical(subset) not in map(canonical, present):
            raise InputError(f"{where} has no subset {subset!r}. {suggest(subset, present)}")
    wanted = set(map(canonical, subsets))
    return [record for record in records if record.subset and canonical(record.subset) in wanted]


def without_classes(videos: Sequence[Video], names: Sequence[str]) -> list[Video]:
    """The videos in which none of these classes occurs."""
    return [
        video
        for video in videos
        if set(names).isdisjoint([*video.labels, *(segment.label for segment in video.segments)])
    ]
