"""Reading any mix of annotation files, and the video lengths that some formats lack."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epath

from owtal_jax.core.annotations import fields, tables, times
from owtal_jax.core.annotations.formats import FORMATS, QUERY_FORMATS, Format
from owtal_jax.core.annotations.ids import IdIndex
from owtal_jax.core.annotations.records import Query, Record, Video, canonical_subset
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage.files import PathLike, as_paths, open_path

Durations = PathLike | Sequence[PathLike] | None

_DURATION_COLUMNS = {"video": tables.VIDEO, "duration": tables.DURATION}

_log = logging.getLogger(__name__)


def read_videos(paths: Sequence[PathLike], durations: Durations = None) -> list[Video]:
    """The videos of all the paths, in order. `durations` fills in the lengths that they lack."""
    found: dict[str, tuple[Video, PathLike]] = {}
    for path in paths:
        for video in _read(open_path(path), FORMATS, "videos"):
            first, first_path = found.setdefault(video.id, (video, path))
            _check_repeat(first, video, f"{first_path} and {path}")
    return _with_durations([video for video, _ in found.values()], durations)


def read_queries(paths: Sequence[PathLike], durations: Durations = None) -> list[Query]:
    """The queries of all the paths, in order. `durations` fills in the lengths that they lack.

    An id that an earlier query has taken gets a suffix: 7 becomes "7#2".
    """
    found: dict[str, Query] = {}
    for path in dict.fromkeys(map(open_path, paths)):
        for query in _read(path, QUERY_FORMATS, "queries"):
            unique = wanted = len(found) if query.id == fields.NO_ID else query.id
            repeat = 1
            while str(unique) in found:
                repeat += 1
                unique = f"{wanted}#{repeat}"
            found[str(unique)] = dataclasses.replace(query, id=unique)
    return _with_durations(list(found.values()), durations)


def _read(path: epath.Path, formats: Sequence[Format[Record]], kind: str) -> list[Record]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        reader = next((candidate for candidate in formats if candidate.matches(path)), None)
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from error
    if reader is None:
        names = ", ".join(candidate.NAME for candidate in formats)
        raise InputError(f"{path} holds no annotations of a known format. Give one of: {names}.")
    _log.info("Reading %s as %s.", path, reader.NAME)
    if not (records := reader.read(path)):
        raise InputError(f"{path} lists no {kind}. Check that it is complete.")
    return records


def _check_repeat(first: Video, again: Video, where: str) -> None:
    """A video may come twice only if both entries say the same."""
    if canonical_subset(first.subset) != canonical_subset(again.subset):
        raise InputError(
            f"{where}: video {first.id!r} is in two subsets, {first.subset or 'none'} and "
            f"{again.subset or 'none'}. Keep it in one."
        )
    if first != dataclasses.replace(again, subset=first.subset):
        raise InputError(f"{where}: video {first.id!r} is annotated in two ways. Keep one entry.")


def _with_durations(records: list[Record], durations: Durations) -> list[Record]:
    if not durations:
        return records
    paths = as_paths(durations)
    lengths = {video: time for path in paths for video, time in read_durations(path).items()}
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
        value = entry.get("duration") if isinstance(entry, dict) else entry
        yield f"{path}, video {key!r}", key, value


def _durations_in_table(path: epath.Path) -> Iterator[tuple[str, str, Any]]:
    table = tables.Source(path, delimiters=",;\t| ").table(_DURATION_COLUMNS)
    (lengths,) = times.read_times(table.places, table.column(tables.DURATION))
    return zip(table.places, table.column(tables.VIDEO), lengths, strict=True)
