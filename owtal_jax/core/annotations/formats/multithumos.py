"""MultiTHUMOS: a `<Class>.txt` file of `video start end` lines for each class."""

import logging
import re

from etils import epath

from owtal_jax.core.annotations import entries, fields, units
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.formats import thumos_text
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.errors import InputError, some

NAME = "MultiTHUMOS text folders"

_CLASS_LIST = "class_list.txt"
_VIDEO = re.compile(r"\s*video_(validation|test)_\d+")

_log = logging.getLogger(__name__)


def matches(path: epath.Path) -> bool:
    """A file a video, of `label start end` lines, looks the same. So it takes a further sign."""
    if not path.is_dir() or not (found := _class_files(folder := _folder(path))):
        return False
    lists = [file for place in (folder, folder.parent) if (file := place / _CLASS_LIST).exists()]
    try:
        listed = {word for file in lists for word in fields.text_of(file).split()}
        return any(f.stem in listed or _VIDEO.match(fields.text_of(f)) for f in found[:3])
    except InputError:  # Any text may lie in a folder of another format.
        return False


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    rows, idle = [], []
    for file in _class_files(_folder(path)):
        label = fields.label(file.stem, str(file))
        if not (intervals := thumos_text.read_intervals(file)):
            idle.append(label)
        for video, bounds in intervals:
            subset = named[1] if (named := _VIDEO.match(video)) else None
            rows.append(Entry(str(file), video, [label], bounds, subset))
    if idle:
        _log.warning("%s: classes with no segment: %s.", path, some(idle))
    return units.converted(entries.join(sorted(rows, key=lambda row: row.file)), path, options)


def _folder(path: epath.Path) -> epath.Path:
    return path / "annotations" if (path / "annotations").is_dir() else path


def _class_files(folder: epath.Path) -> list[epath.Path]:
    return [
        file
        for file in fields.children(folder)
        if file.suffix.lower() == ".txt" and file.name.lower() not in (_CLASS_LIST, "readme.txt")
    ]
