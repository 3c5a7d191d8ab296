"""The five-annotator tables of Otani et al. (2020), whose times are percent of the video."""

import collections
import logging
from collections.abc import Iterator, Sequence

from etils import epath

from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.ids import IdIndex, letters
from owtal_jax.core.annotations.records import Interval, Query
from owtal_jax.core.annotations.table.grid import read_grid
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

_COLUMNS = {
    "video": ("video_id", "video", "vid"),
    "sentence": ("description", "sentence", "query"),
    "start": ("start",),
    "end": ("end",),
}

_log = logging.getLogger(__name__)


def read_annotators(
    path: files.PathLike, queries: Sequence[Query]
) -> dict[int | str, tuple[Interval, ...]]:
    """Each re-annotated query's moments in seconds, from a table or a folder of tables.

    Where a video has the same sentence twice, the first gets them, so that they count once.
    """
    index = IdIndex({query.video for query in queries})
    percents = collections.defaultdict(list)
    for file in _tables(epath.Path(path)):
        for video_id, text, bounds in _read(file):
            percents[index.find(video_id), letters(text)].append(bounds)
    found = {}
    for query in queries:
        if not (moments := percents.pop((query.video, letters(query.text)), None)):
            continue
        if (length := query.duration_s) is None:
            raise InputError(
                f"{path} gives times in percent, but video {query.video!r} has no duration. "
                "Give a durations file."
            )
        found[query.id] = tuple((a * length / 100, b * length / 100) for a, b in moments)
    if not found:
        raise InputError(
            f"{path} annotates none of the {len(queries):,} queries. "
            "Check that it belongs to the same data set."
        )
    _log.info("%s annotates %d of the %d queries.", path, len(found), len(queries))
    return found


def _tables(path: epath.Path) -> list[epath.Path]:
    if not path.is_dir():
        return [path]
    found = [file for file in fields.children(path) if file.suffix.lower() in (".csv", ".tsv")]
    if not found:
        raise InputError(f"{path} holds no .csv or .tsv file. Give the annotators' tables.")
    return found


def _read(file: epath.Path) -> Iterator[tuple[str, str, Interval]]:
    table = read_grid(file, [name for names in _COLUMNS.values() for name in names])
    if missing := [names[0] for names in _COLUMNS.values() if table.position(names) is None]:
        raise InputError(f"{table.where} has no column called {missing[0]}. Add one.")
    rows = zip(table.places, *map(table.column, _COLUMNS.values()), strict=True)
    for where, video, sentence, start, end in rows:
        yield (
            fields.name(video, where),
            fields.sentence(sentence, where),
            (_percent(start, where), _percent(end, where)),
        )


def _percent(cell: str, where: str) -> float:
    try:
        if 0 <= (value := float(cell.removesuffix("%").replace(",", "."))) <= 100:
            return value
    except ValueError:
        pass
    raise InputError(f"{where}: {cell[:40]!r} is not a percentage of the video. Give 0 to 100.")
