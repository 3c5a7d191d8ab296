"""TACoS as 2D-TAN distributes it: ActivityNet Captions' layout, in frames at each video's `fps`."""

import statistics

from etils import epath

from owtal_jax.core.annotations import fields, units
from owtal_jax.core.annotations.formats import activitynet, activitynet_captions
from owtal_jax.core.annotations.options import LabelOptions, frame_rate, how_to_set
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.errors import InputError

NAME = "TACoS JSON"

_BRIEF_S = 0.5


def matches(path: epath.Path) -> bool:
    videos = [entry for entry in activitynet.objects_in(path) if "timestamps" in entry]
    return any(map(units.stated_rate, videos)) and not any(map(units.states_seconds, videos))


def read(path: epath.Path, options: LabelOptions) -> list[Query]:
    for key, entry in fields.read_json(path).items():
        if isinstance(entry, dict) and "fps" in entry and options.fps is None:
            frame_rate(entry["fps"], f"{path}, video {key!r}")
    queries = activitynet_captions.read(path, options, "frames")
    lengths = [end - start for query in queries for start, end in query.moments]
    if not (options.unit or options.fps) and lengths and statistics.median(lengths) < _BRIEF_S:
        raise InputError(
            f"{path} has TACoS's keys, but as frames most of its moments last under {_BRIEF_S} s. "
            f"Say what its times count with {how_to_set('unit=seconds')}, or unit=frames."
        )
    return queries
