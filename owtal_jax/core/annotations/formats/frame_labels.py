"""The action-segmentation sets' `groundTruth` folder: a text file a video, and a label a line."""

import itertools
import logging
import re

from etils import epath

from owtal_jax.core.annotations import entries, fields, ids
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.formats import class_folders
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage import files

NAME = "one label a frame (a groundTruth folder)"

_FOLDER = "groundTruth"
_SPLIT = ".bundle"  # A list of some of the folder's files, in splits/ beside it.
_BACKGROUND = ("background", "sil")  # GTEA's word, and Breakfast's.

_log = logging.getLogger(__name__)


def matches(path: epath.Path) -> bool:
    if not path.is_dir():
        return path.suffix == _SPLIT or (_is_text(path) and _repeats_labels(path))
    folder = _folder(path)
    texts = list(filter(_is_text, fields.children(folder)))
    if folder.name.lower() == _FOLDER.lower():
        return any(_repeats_labels(file) or _has_single_words(file) for file in texts[:3])
    return any(map(_repeats_labels, texts[:3])) and not class_folders.matches(path)


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    rows, background = [], set[str]()
    for file in _files(path):
        video, first = ids.without_extension(file.stem), 0
        for line, run in itertools.groupby(_frames(file)):
            where, last = f"{file}, line {first + 1}", first + sum(1 for _ in run)
            if not line:
                raise InputError(f"{where} is blank. Give the frame a label, or 'background'.")
            if line.casefold() in _BACKGROUND or fields.is_blank(line):
                background.add(line)
            else:
                bounds = options.seconds(video, first, where), options.seconds(video, last, where)
                rows.append(Entry(where, video, [fields.label(line, where)], bounds))
            first = last
        rows.append(Entry(str(file), video, duration_s=options.end_s(video, first, str(file))))
    if background:
        _log.info("%s: read as no action: %s.", path, some(map(repr, sorted(background))))
    return entries.join(rows)


def _files(path: epath.Path) -> list[epath.Path]:
    if path.is_dir():
        children = fields.children(folder := _folder(path))
        if others := [child.name for child in children if not _is_text(child)]:
            _log.warning("%s: left out, as not a video's labels: %s.", folder, some(others))
        if (folder.parent / "splits").is_dir():
            _log.info("%s: to keep to a split, give its %s files instead.", folder, _SPLIT)
        return list(filter(_is_text, children))
    if path.suffix != _SPLIT:
        return [path]
    folder = path.resolve().parent.parent / _FOLDER
    return [folder / name.rpartition("/")[2] for _, name in fields.lines(path)]


def _folder(path: epath.Path) -> epath.Path:
    return path / _FOLDER if (path / _FOLDER).is_dir() else path


def _is_text(path: epath.Path) -> bool:
    is_aside = path.name.lower() in ("mapping.txt", "readme.txt")
    return path.suffix.lower() == ".txt" and not is_aside and not path.is_dir()


def _frames(file: epath.Path) -> list[str]:
    return [line.strip() for line in files.read_text(file).rstrip().split("\n")]


def _has_single_words(file: epath.Path) -> bool:
    return all(re.fullmatch(r"[\w-]+", line) for line in _frames(file))


def _repeats_labels(file: epath.Path) -> bool:
    """Whether most lines are the line before, as in no other format but a table's copies."""
    try:
        frames = list(filter(None, _frames(file)))
    except InputError:  # Any text may lie in a folder of another format.
        return False
    if len(frames) < 3 or re.search(r"[,;|\t]", frames[0]):
        return False
    return 2 * sum(a == b for a, b in itertools.pairwise(frames)) >= len(frames)
