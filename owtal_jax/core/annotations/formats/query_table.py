"""A spreadsheet of queries: a video, a start, an end and a sentence on each row."""

import dataclasses
import re

from etils import epath

from owtal_jax.core.annotations import entries, fields, table_rows, tables
from owtal_jax.core.annotations.records import Interval, Query
from owtal_jax.core.annotations.table_columns import Columns
from owtal_jax.core.errors import InputError

NAME = "a table of queries (CSV, TSV or xlsx)"

_CHARADES_LINE = re.compile(r"\s*\S+\s+[\d.]+\s+[\d.]+##")
_CHARADES = {name: (name,) for name in ("id", "actions", "length")}
QUERY = ("query", "sentence", "caption", "description", "text", "queries", "narration")


def matches(path: epath.Path) -> bool:
    return not _CHARADES_LINE.match(fields.text_of(path)) and tables.matches(
        path, {"video": tables.VIDEO}
    )


def read(path: epath.Path, group_by: str | None = None, fps: float | None = None) -> list[Query]:
    """Rows with the same video and sentence are one query with several moments.

    `fps` is the rate of times that are in frames, where the table states none.
    """
    source = tables.Source(path)
    wanted: tables.Columns = {"video": tables.VIDEO, "query": QUERY}
    if not source.has(wanted) and source.has(_CHARADES):
        raise InputError(
            f"{path} is Charades' own table, whose sentences have no times. Give Charades-STA's "
            "text file as the annotations, and this one as the durations."
        )
    columns = Columns(source.table(wanted))
    cells = columns.take("query", at := columns.find(QUERY))
    if at is not None:
        columns.doubt_overflow(at, "if it ends the sentences, quote those that hold the delimiter")
    rows = table_rows.read_entries(columns, group_by, fps)
    moments: dict[tuple[str, str], dict[Interval, None]] = {}
    for entry, cell in zip(rows, cells, strict=True):
        if not (cell or entry.bounds):
            continue
        if entry.bounds is None:
            raise InputError(f"{entry.where} has no times. Give columns called start and end.")
        text = fields.sentence(fields.unescaped(cell), entry.where)
        if not moments:
            columns.report(dataclasses.replace(entry, labels=[text]))
        moments.setdefault((entry.video, text), {})[entry.bounds] = None
    videos = {video.id: video for video in entries.join(rows)}
    return [
        Query(fields.NO_ID, key, text, tuple(spans), video.duration_s, video.subset, video.group)
        for (key, text), spans in moments.items()
        for video in [videos[key]]
    ]
