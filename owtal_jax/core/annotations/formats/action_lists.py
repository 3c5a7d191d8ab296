"""The JSON in which research code passes on MultiTHUMOS and Charades: `[class, start, end]`s."""

from typing import Any

from etils import epath

from owtal_jax.core.annotations import entries, fields, units
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.formats import activitynet
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.errors import InputError

NAME = "MultiTHUMOS JSON"


def matches(path: epath.Path) -> bool:
    videos = activitynet.objects_in(path)
    return not any(map(activitynet.is_annotated, videos)) and any(map(_lists_actions, videos))


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    rows = []
    for key, entry in fields.read_json(path).items():
        where = f"{path}, video {key!r}"
        if not _lists_actions(entry):
            raise InputError(f'{where} needs "actions": [[CLASS, START, END]].')
        subset = fields.subset(entry.get("subset"), where)
        rows.append(Entry(where, key, (), None, subset, units.stated_duration(entry, where)))
        for given, *bounds in entry["actions"]:
            # An array of these triples holds the class's number as a float.
            label = int(given) if isinstance(given, float) and given.is_integer() else given
            rows.append(
                Entry(where, key, [fields.label(label, where)], fields.interval(bounds, where))
            )
    return units.converted(entries.join(rows), path, options)


def _lists_actions(entry: Any) -> bool:
    actions = entry.get("actions") if isinstance(entry, dict) else None
    return isinstance(actions, list) and all(isinstance(a, list) and len(a) == 3 for a in actions)
