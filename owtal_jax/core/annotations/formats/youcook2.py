"""YouCook2's JSON: ActivityNet's layout, with a sentence in place of each label."""

from etils import epath

from owtal_jax.core.annotations import fields, units
from owtal_jax.core.annotations.formats import activitynet
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.errors import InputError

NAME = "YouCook2 JSON"


def matches(path: epath.Path) -> bool:
    if '"sentence"' not in fields.text_of(path) or not activitynet.objects_in(path):
        return False
    return any(map(activitynet.has_sentences, activitynet.database_of(path).values()))


def read(path: epath.Path, options: LabelOptions) -> list[Query]:
    queries, rates = [], {}
    for key, entry in activitynet.database_of(path).items():
        where = f"{path}, video {key!r}"
        marks = entry.get("annotations", []) if isinstance(entry, dict) else None
        if not isinstance(marks, list) or not all(isinstance(mark, dict) for mark in marks):
            raise InputError(
                f'{where} needs "annotations": [{{"segment": [START, END], "sentence": TEXT}}].'
            )
        rates[video := fields.name(key, where)] = units.stated_rate(entry)
        facts = units.stated_duration(entry, where), fields.subset(entry.get("subset"), where)
        for number, mark in enumerate(marks, 1):
            place = f"{where}, annotation {number}"
            text = fields.sentence(mark.get("sentence"), place)
            moment = fields.interval(mark.get("segment"), place)
            queries.append(Query(fields.NO_ID, video, text, (moment,), *facts))
    return units.converted(queries, path, options, rates)
