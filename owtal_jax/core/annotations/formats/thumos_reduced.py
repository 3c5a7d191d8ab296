"""The Thumos14reduced-Annotations folder: parallel .npy arrays with one entry a video."""

import collections
import logging
from typing import Any

import numpy as np
from etils import epath

from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.formats import thumos_text
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Interval, Segment, Video
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage import pickles

NAME = FOLDER = "Thumos14reduced-Annotations"
NAMES_FILE = "videoname.npy"

# `labels` has one class an instance; `labels_all` has the video's classes from the metadata.
_COLUMNS = ("subset", "duration", "labels_all", "labels", "segments")

_log = logging.getLogger(__name__)


def matches(path: epath.Path) -> bool:
    return path.is_dir() and (_folder(path) / NAMES_FILE).exists()


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    folder = _folder(path)
    ids = read_ids(folder / NAMES_FILE)
    columns = [_column(folder / f"{column}.npy", len(ids)) for column in _COLUMNS]
    ambiguous = _ambiguous(folder / "Ambiguous_test.txt")
    videos = []
    for video_id, subset, duration, tags, labels, bounds in zip(ids, *columns, strict=True):
        where = f"{folder}, video {video_id!r}"
        labels, bounds = _items(labels), _items(bounds)
        if len(labels) != len(bounds):
            raise InputError(
                f"{where} has {len(bounds)} segments but {len(labels)} labels. "
                "Download the folder again."
            )
        videos.append(
            Video(
                id=video_id,
                subset=fields.name(subset, where).lower(),
                duration_s=fields.duration(next(iter(_items(duration)), None), where),
                labels=tuple(sorted({fields.name(tag, where) for tag in _items(tags)})),
                segments=tuple(
                    Segment(*fields.interval(_items(pair), where), fields.name(label, where))
                    for pair, label in zip(bounds, labels, strict=True)
                ),
                ambiguous=tuple(ambiguous.get(video_id, ())),
            )
        )
    return videos


def read_ids(file: epath.Path) -> list[str]:
    """The videos' ids, in the order of every other array and of the features."""
    ids = [fields.name(name, str(file)) for name in _items(pickles.read_npy(file))]
    if repeated := [name for name, count in collections.Counter(ids).items() if count > 1]:
        raise InputError(f"{file} repeats {some(repeated)}. Each video needs its own name.")
    return ids


def _folder(path: epath.Path) -> epath.Path:
    return path / FOLDER if (path / FOLDER).is_dir() else path


def _items(value: Any) -> list[Any]:
    """A list, whether the entry was saved as a list, an array or a lone value."""
    plain = value.tolist() if isinstance(value, np.ndarray) else value
    return list(plain) if isinstance(plain, list | tuple) else [plain]


def _column(file: epath.Path, length: int) -> list[Any]:
    if len(column := _items(pickles.read_npy(file))) != length:
        raise InputError(
            f"{file} has {len(column)} entries, but {NAMES_FILE} has {length}. "
            "Take both from the same download."
        )
    return column


def _ambiguous(file: epath.Path) -> dict[str, list[Interval]]:
    if not file.exists():
        _log.warning("%s is missing, so detections of ambiguous actions count as false.", file)
        return {}
    by_video = collections.defaultdict(list)
    for video_id, bounds in thumos_text.read_intervals(file):
        by_video[video_id].append(bounds)
    return by_video
