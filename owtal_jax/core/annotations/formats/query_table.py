"""A spreadsheet of queries: a video, a start, an end and a sentence on each row."""

import re

from etils import epath

from owtal_jax.core.annotations import entries, fields
from owtal_jax.core.annotations.options import DEFAULTS, LabelOptions
from owtal_jax.core.annotations.records import Interval, Query
from owtal_jax.core.annotations.table import reader
from owtal_jax.core.errors import InputError

NAME = "a table of queries (CSV, TSV or xlsx)"


def matches(path: epath.Path) -> bool:
    is_charades_sta = re.match(r"\s*\S+\s+[\d.]+\s+[\d.]+##", fields.text_of(path))
    return not is_charades_sta and reader.matches(path)


def read(path: epath.Path, options: LabelOptions = DEFAULTS) -> list[Query]:
    """Rows with the same video and sentence are one query with several moments."""
    rows, moments = [], dict[tuple[str, str], dict[Interval, None]]()
    for grid, video in reader.grids_in(path, options, "query"):
        if {"id", "actions", "length"} <= {*grid.keys} and not options.columns:
            raise InputError(
                f"{path} is Charades' own table, whose sentences have no times. Give "
                "Charades-STA's text file as the annotations, and this one as the durations."
            )
        rows += reader.entries_of(grid, options, "query", video, not path.is_dir())
    for entry in (entry for entry in rows if entry.bounds):
        text = fields.sentence("".join(entry.labels), entry.where)
        moments.setdefault((entry.video, text), {})[entry.bounds or (0, 0)] = None
    videos = {video.id: video for video in entries.join(rows)}
    return [
        Query(fields.NO_ID, key, text, tuple(spans), video.duration_s, video.subset, video.group)
        for (key, text), spans in moments.items()
        for video in [videos[key]]
    ]
