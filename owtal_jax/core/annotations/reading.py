"""Reading any mix of annotation files, and the video lengths that some formats lack."""

import dataclasses
import functools
import json
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epath

from owtal_jax.core.annotations import classes, fields, units
from owtal_jax.core.annotations.formats import (
    FORMATS,
    QUERY_FORMATS,
    Format,
    boris_tabular,
    class_folders,
    cvat,
    deepethogram,
    elan,
    elan_text,
    label_table,
    query_table,
    subtitle_labels,
    subtitle_queries,
    via,
)
from owtal_jax.core.annotations.ids import IdIndex
from owtal_jax.core.annotations.options import DEFAULTS, FrameTimes, LabelOptions
from owtal_jax.core.annotations.records import Query, Record, Video, canonical_subset
from owtal_jax.core.annotations.table import reader as tables
from owtal_jax.core.annotations.table.grid import read_grid
from owtal_jax.core.errors import InputError, counted, some
from owtal_jax.core.storage.files import PathLike, as_paths, check_stored, open_path

Durations = PathLike | Sequence[PathLike] | None

_TEXT_OR_WORKBOOK = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xls", ".xlsx", ".ods")
_FILE_A_VIDEO: tuple[object, ...] = (boris_tabular, cvat, deepethogram, elan, elan_text, via)
_FILE_A_VIDEO += (subtitle_labels, subtitle_queries)
_LABEL_FILES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".eaf", ".xml")
_TABLES = ("", ".csv", ".tsv", ".tab", ".txt", ".xls", ".xlsx", ".xlsm", ".ods")

_log = logging.getLogger(__name__)


def read_videos(
    paths: Sequence[PathLike],
    durations: Durations = None,
    options: LabelOptions = DEFAULTS,
    *,
    only_tags: bool = False,
    with_silent: bool = False,
    with_rejected: bool = False,
) -> list[Video]:
    """The videos of all the paths, in order. `durations` fills in the lengths that they lack.

    A video may have its tags in one file, its points in another and its segments in a third.
    Where `group_by` is a table's column, it gives the groups. A partly checked video with no label
    says nothing, so it needs `with_silent`. Rejections, which only some training
    can use, need `with_rejected`.
    Unless `only_tags` will be used, times that mostly lie past their videos' ends are refused.
    """
    found: dict[str, list[tuple[Video, PathLike]]] = {}
    lengths, renames = _lengths(durations), classes.read_renames(options.rename)
    options = dataclasses.replace(options, durations={**options.durations, **lengths})
    if only_tags:  # Frames then need no rate.
        options = dataclasses.replace(options, clock_fps=options.clock_fps or 1)
    for path in paths:
        listed = _read_ids(open_path(path), FORMATS, "videos", options)
        if not only_tags:
            units.check_within(listed, path)
        for video in listed:
            for earlier, earlier_path in found.setdefault(video.id, []):
                _check_repeat(earlier, video, f"{earlier_path} and {path}")
            found[video.id].append((video, path))
    videos = [functools.reduce(_merged, (video for video, _ in own)) for own in found.values()]
    classes.check_spellings(videos := classes.renamed(videos, renames), renames)
    if not with_rejected:
        videos = [dataclasses.replace(v, rejected=()) if v.rejected else v for v in videos]
    videos = videos if with_silent else _without_silent(videos, paths)
    videos = _with_durations(videos, lengths, durations)
    if not only_tags and (durations or len(paths) > 1):
        units.check_within(videos, some(paths))
    return videos


def read_queries(
    paths: Sequence[PathLike],
    durations: Durations = None,
    options: LabelOptions = DEFAULTS,
) -> list[Query]:
    """The queries of all the paths, in order. `durations` fills in the lengths that they lack.

    An id that an earlier query has taken gets a suffix: 7 becomes "7#2".
    """
    found: dict[str, Query] = {}
    for path in dict.fromkeys(map(open_path, paths)):
        listed = _read_ids(path, QUERY_FORMATS, "queries", options)
        units.check_within(listed, path)
        for query in listed:
            unique = wanted = len(found) if query.id == fields.NO_ID else query.id
            repeat = 1
            while str(unique) in found:
                repeat += 1
                unique = f"{wanted}#{repeat}"
            found[str(unique)] = dataclasses.replace(query, id=unique)
    queries = classes.renamed(list(found.values()), classes.read_renames(options.rename))
    queries = _with_durations(queries, _lengths(durations), durations)
    if durations:
        units.check_within(queries, some(paths))
    return queries


def _read_ids(
    path: epath.Path, formats: Sequence[Format[Record]], kind: str, options: LabelOptions
) -> list[Record]:
    """A file's records, under ids that tell their videos from those that other files name."""
    id_of = functools.cache(lambda name: options.id_of(name, str(path)))

    def frames_of(name: str) -> FrameTimes | None:
        if (times := options.frames_of(id_of(name))) is not None:
            options.consulted.frames[id_of(name)] = times
        return times

    own = dataclasses.replace(options, frames_of=frames_of)
    key = "id" if formats is FORMATS else "video"
    records: list[Any] = _read(path, formats, kind, own)
    return [dataclasses.replace(record, **{key: id_of(record.video)}) for record in records]


def _read(
    path: epath.Path,
    formats: Sequence[Format[Record]],
    kind: str,
    options: LabelOptions,
) -> list[Record]:
    check_stored(path)
    reader = _recognised(path, formats)
    _log.info("Reading %s as %s.", path, reader.NAME)
    if path.is_dir() and reader in _FILE_A_VIDEO:
        _check_one_format(path, reader, formats)
    try:
        records = reader.read(path, options)
    except InputError as error:
        # Any zip archive passes for a workbook, and much text has a line that passes for a header.
        if reader in (label_table, query_table) and path.suffix.lower() not in _TABLES:
            hint = "If it is a table, rename it to .csv or .xlsx to be told its fault."
            raise InputError(f"{_unknown(path, formats)} {hint}") from error
        raise
    if not records:
        raise InputError(f"{path} lists no {kind}. Check that it is complete.")
    return records


def _check_one_format(
    folder: epath.Path, reader: Format[Record], formats: Sequence[Format[Record]]
) -> None:
    """A folder is read in one format, which must not cost the labels in another."""
    for file in fields.children(folder):
        if file.is_dir() or file.suffix.lower() not in _LABEL_FILES:
            continue
        try:
            other = _recognised(file, formats)
        except InputError:
            continue
        if other is not reader:
            raise InputError(
                f"{folder} is read as {reader.NAME}, but {file.name} in it is {other.NAME}. Move "
                "that out of the folder and, if it holds labels, give it as a further path."
            )


def _recognised(path: epath.Path, formats: Sequence[Format[Record]]) -> Format[Record]:
    try:
        if reader := next((candidate for candidate in formats if candidate.matches(path)), None):
            return reader
        others, what = (
            (QUERY_FORMATS, "sentences, which are for grounding_jax")
            if formats is FORMATS
            else (FORMATS, "labels of actions, which are for owtal_jax")
        )
        # Any folder of videos passes for one of classes.
        if other := next((f for f in others if f is not class_folders and f.matches(path)), None):
            raise InputError(f"{path} is {other.NAME}, so it holds {what}.")
        if path.suffix.lower() == ".json" and fields.text_of(path).strip():
            fields.read_json(path)  # A fault in its syntax may be what hides its layout.
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from error
    except InputError:
        if not _is_binary(path):  # Saving that as UTF-8 would not help.
            raise
    raise _unknown(path, formats)


def _unknown(path: epath.Path, formats: Sequence[Format[Record]]) -> InputError:
    names = "; ".join(candidate.NAME for candidate in formats)
    return InputError(
        f"{path} holds no annotations of a known format. Convert it to one of: {names}. "
        "docs/labels.md describes them."
    )


def _is_binary(path: epath.Path) -> bool:
    if path.is_dir() or path.suffix.lower() in _TEXT_OR_WORKBOOK:
        return False
    try:
        with path.open("rb") as file:
            head = file.read(1024)
    except OSError:
        return False
    return json.detect_encoding(head) == "utf-8" and any(byte < 9 for byte in head)


def _without_silent(videos: list[Video], paths: Sequence[PathLike]) -> list[Video]:
    silent = dict.fromkeys(v.id for v in videos if v.is_partial and not (v.labels or v.rejected))
    if silent and len(silent) == len(videos):
        raise InputError(
            f"{some(paths)}: every video is partly checked and has no label. Mark some actions."
        )
    if silent:
        _log.info(
            "Left out %s with no label: %s.",
            *(counted(len(silent), "partly checked video"), some(silent)),
        )
    return [video for video in videos if video.id not in silent]


def _check_repeat(first: Video, again: Video, where: str) -> None:
    """Two entries of one video may add to each other, but not disagree."""
    for what, one, other in (
        ("is in two subsets", canonical_subset(first.subset), canonical_subset(again.subset)),
        ("is in two groups", first.group, again.group),
        ("has two durations", first.duration_s, again.duration_s),
    ):
        if one and other and one != other:
            raise InputError(f"{where}: video {first.id!r} {what}, {one} and {other}. Give it one.")
    marks, others = _marks(first), _marks(again)
    differing = [kind for kind in marks if marks[kind] != others.get(kind, marks[kind])]
    if differing or (first.is_empty and others) or (again.is_empty and marks):
        how = f"with different {differing[0]}" if differing else "once as holding no action"
        raise InputError(
            f"{where}: video {first.id!r} is annotated in two ways, {how}. Keep one entry."
        )


def _marks(video: Video) -> dict[str, set[Any]]:
    """What an entry marks, by kind."""
    timed: dict[str, set[Any]] = {
        "segments": {*video.segments, *video.ambiguous},
        "points": {*video.points},
    }
    given = {kind: marks for kind, marks in timed.items() if marks}
    return given or ({"tags": {*video.labels}} if video.labels else {})


def _merged(first: Video, again: Video) -> Video:
    filled = {name: value or getattr(again, name) for name, value in vars(first).items()}
    filled["labels"] = tuple(sorted({*first.labels, *again.labels}))
    return Video(**filled)


def _lengths(durations: Durations) -> dict[str, float]:
    paths = as_paths(durations or ())
    return {video: time for path in paths for video, time in read_durations(path).items()}


def _with_durations(
    records: list[Record], lengths: dict[str, float], durations: Durations
) -> list[Record]:
    if not durations:
        return records
    paths = as_paths(durations)
    index = IdIndex(lengths)
    filled = [
        dataclasses.replace(record, duration_s=lengths[key])
        if record.duration_s is None and (key := index.find(record.video))
        else record
        for record in records
    ]
    if missing := [record.video for record in filled if record.duration_s is None]:
        _log.warning("No duration in %s for %s.", some(paths), some(dict.fromkeys(missing)))
    return filled


def read_durations(path: PathLike) -> dict[str, float]:
    """Seconds by video id, from JSON or a table. Blank and zero lengths are left out."""
    file = open_path(path)
    if file.is_dir() or not file.exists():
        raise InputError(f"{path} does not exist, or is a folder. Give a file of durations.")
    is_json = fields.text_of(file).lstrip().startswith("{")
    entries = _durations_in_json(path) if is_json else _durations_in_table(file)
    lengths: dict[str, float] = {}
    for where, key, value in entries:
        if (length := fields.duration(value, where)) is None:
            continue
        video_id = fields.name(key, where)
        if (first := lengths.setdefault(video_id, length)) != length:
            raise InputError(f"{where}: {video_id!r} lasts both {first} and {length} s. Keep one.")
    if not lengths:
        raise InputError(f"{path} holds no durations. Give each video's length in seconds.")
    return lengths


def _durations_in_json(path: PathLike) -> Iterator[tuple[str, str, Any]]:
    document = fields.read_json(path)
    database = document["database"] if isinstance(document.get("database"), dict) else document
    for key, entry in database.items():
        where = f"{path}, video {key!r}"
        yield where, key, units.stated_duration(entry, where) if isinstance(entry, dict) else entry


def _durations_in_table(path: epath.Path) -> Iterator[tuple[str, str, Any]]:
    is_spaced = not re.search(r"[;\t|]|\D,", fields.text_of(path))
    grid = read_grid(path, wanted="duration", delimiters=",;\t|" + " " * is_spaced)
    rows = tables.entries_of(grid, DEFAULTS, "duration")
    return ((row.where, row.file, row.duration_s) for row in rows)
