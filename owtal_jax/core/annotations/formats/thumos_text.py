"""THUMOS-14's official folders: a `<Class>_val.txt` or `<Class>_test.txt` file for each class."""

import collections
import re

from etils import epath

from owtal_jax.core.annotations import fields, units
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Interval, Segment, Video
from owtal_jax.core.errors import InputError

NAME = "THUMOS-14 text folders"

_CLASS_FILE = re.compile(r"([^.].*)_(val|test)\.txt", re.IGNORECASE)
_SUBSETS = {"val": "validation", "test": "test"}
_MAX_DEPTH = 3  # The official test archive unpacks into this many nested folders.


def matches(path: epath.Path) -> bool:
    return path.is_dir() and bool(_class_files(path))


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    segments = collections.defaultdict(list)
    ambiguous = collections.defaultdict(list)
    seen: dict[tuple[str, str], epath.Path] = {}
    for file, label, subset in _class_files(path):
        if (first := seen.setdefault((label, subset), file)) != file:
            raise InputError(f"{first} and {file} annotate the same class. Give one folder.")
        for video_id, bounds in read_intervals(file):
            if fields.is_ambiguous(label):
                ambiguous[video_id, subset].append(bounds)
            else:
                segments[video_id, subset].append(Segment(*bounds, label))
    videos = [
        Video(
            *key,
            labels=tuple(sorted({segment.label for segment in segments[key]})),
            segments=tuple(segments[key]),
            ambiguous=tuple(ambiguous[key]),
        )
        for key in sorted(segments.keys() | ambiguous.keys())
    ]
    return units.converted(videos, path, options)


def read_intervals(file: epath.Path) -> list[tuple[str, Interval]]:
    """The `video start end` lines of one file."""
    intervals = []
    for where, line in fields.lines(file):
        if len(words := line.split()) != 3:
            raise InputError(f"{where}: {line[:60]!r} is not of the form 'VIDEO START END'.")
        intervals.append((words[0], fields.interval(words[1:], where)))
    return intervals


def _class_files(folder: epath.Path, depth: int = 0) -> list[tuple[epath.Path, str, str]]:
    """Each file with its class and subset, from this folder or else from those below it."""
    children = fields.children(folder)
    found = [
        (child, fields.composed(match[1]), _SUBSETS[match[2].lower()])
        for child in children
        if (match := _CLASS_FILE.fullmatch(child.name))
    ]
    if any(not fields.is_ambiguous(label) for _, label, _ in found):
        return found
    below = [child for child in children if depth < _MAX_DEPTH and child.is_dir()]
    return [entry for child in below for entry in _class_files(child, depth + 1)]
