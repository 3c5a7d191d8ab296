"""A spreadsheet of queries: a video, a start, an end and a sentence on each row."""

import re

from etils import epath

from owtal_jax.core.annotations import entries, fields, table_rows, tables
from owtal_jax.core.annotations.records import Interval, Query
from owtal_jax.core.errors import InputError

NAME = "a table of queries (CSV, TSV or xlsx)"

_CHARADES_LINE = re.compile(r"\s*\S+\s+[\d.]+\s+[\d.]+##")
QUERY = ("query", "sentence", "caption", "description", "text", "queries")


def matches(path: epath.Path) -> bool:
    return not _CHARADES_LINE.match(fields.text_of(path)) and tables.matches(
        path, {"video": tables.VIDEO}
    )


def read(path: epath.Path, group_by: str | None = None, fps: float | None = None) -> list[Query]:
    """Rows with the same video and sentence are one query with several moments."""
    table = tables.Source(path).table({"video": tables.VIDEO, "query": QUERY})
    rows = table_rows.read_entries(table, group_by)
    moments: dict[tuple[str, str], dict[Interval, None]] = {}
    for entry, cell in zip(rows, table.column(QUERY), strict=True):
        if not (cell or entry.bounds):
            continue
        if entry.bounds is None:
            raise InputError(f"{entry.where} has no times. Give columns called start and end.")
        text = fields.sentence(fields.unescaped(cell), entry.where)
        moments.setdefault((entry.video, text), {})[entry.bounds] = None
    videos = {video.id: video for video in entries.join(rows)}
    return [
        Query(fields.NO_ID, key, text, tuple(spans), video.duration_s, video.subset, video.group)
        for (key, text), spans in moments.items()
        for video in [videos[key]]
    ]
