"""Video lengths, for annotation formats that have none."""

from collections.abc import Iterator
from typing import Any

from etils import epath

from owtal_jax.core.annotations import fields, tables, times
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

_COLUMNS = {"video": tables.VIDEO, "duration": tables.DURATION}


def read_durations(path: files.PathLike) -> dict[str, float]:
    """Seconds by video id, from JSON or a table. Blank and zero lengths are left out."""
    file = files.open_path(path)
    if file.is_dir() or not file.exists():
        raise InputError(f"{path} does not exist, or is a folder. Give a file of durations.")
    is_json = fields.text_of(file).lstrip().startswith("{")
    entries = _from_json(path) if is_json else _from_table(file)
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


def _from_json(path: files.PathLike) -> Iterator[tuple[str, str, Any]]:
    document = fields.read_json(path)
    database = document["database"] if isinstance(document.get("database"), dict) else document
    for key, entry in database.items():
        value = entry.get("duration") if isinstance(entry, dict) else entry
        yield f"{path}, video {key!r}", key, value


def _from_table(path: epath.Path) -> Iterator[tuple[str, str, Any]]:
    table = tables.Source(path, delimiters=",;\t| ").table(_COLUMNS)
    (lengths,) = times.read_times(table.places, table.column(tables.DURATION))
    return zip(table.places, table.column(tables.VIDEO), lengths, strict=True)
