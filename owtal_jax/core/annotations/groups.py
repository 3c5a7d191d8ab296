"""`data.group_by`: each video's person, camera or site, from a column or from its name."""

import collections
import dataclasses
import re
from collections.abc import Mapping, Sequence

from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.ids import letters
from owtal_jax.core.annotations.records import Record
from owtal_jax.core.errors import InputError, counted, some

_ONLY_IN_PATTERNS = re.compile(r"[\\^$*+\[]")
_SEPARATORS = re.compile(r"[/_ -]")
_LONGEST_START = 3  # In words.
_FEWEST_GROUPS, _FEWEST_OF_A_CLASS = 4, 3


def headings(group_by: str | None) -> tuple[str, ...]:
    """The heading that the setting may name. Headings ignore punctuation, so a pattern has none."""
    is_heading = group_by and letters(group_by) and not _ONLY_IN_PATTERNS.search(group_by)
    return (group_by,) if group_by and is_heading else ()


def in_cell(cell: str, where: str) -> str | None:
    return None if fields.is_blank(cell) else fields.label(cell, where)


def assign_groups(records: Sequence[Record], group_by: str) -> list[Record]:
    """The records, each with its video's group: from the column if they were read with one."""
    found: dict[str, str] = {}
    for record in records:
        if record.group and (first := found.setdefault(record.video, record.group)) != record.group:
            raise InputError(
                f"data.group_by: video {record.video!r} is in two groups, {first!r} and "
                f"{record.group!r}. Give it one."
            )
    videos = list(dict.fromkeys(record.video for record in records))
    if not found:
        found = _by_pattern(videos, group_by)
    elif blank := [video for video in videos if video not in found]:
        raise InputError(
            f"data.group_by: the column {group_by!r} gives no group for "
            f"{counted(len(blank), 'video')}: {some(blank)}. Fill it in, in every label table."
        )
    if len(names := set(found.values())) == 1:
        raise InputError(
            f"data.group_by={group_by} puts every video in the one group {names.pop()!r}, so none "
            "can be held out. Name something that differs between the videos, or leave it unset."
        )
    return [dataclasses.replace(record, group=found[record.video]) for record in records]


def guess_groups(labels: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The shortest start of the videos' names that could be a person or a day; empty if none.

    A start that goes with a class, as in `jump_01`, is no such thing.
    """
    videos_of = collections.defaultdict(list)
    for video, names in labels.items():
        for name in names:
            videos_of[name].append(video)
    for words in range(1, _LONGEST_START + 1):
        starts = {video: "_".join(_SEPARATORS.split(video)[:words]) for video in labels}
        if _FEWEST_GROUPS <= len(set(starts.values())) <= len(labels) / 2 and all(
            len({starts[video] for video in own}) >= min(_FEWEST_OF_A_CLASS, len(own) / 2)
            for own in videos_of.values()
        ):
            return starts
    return {}


def _by_pattern(videos: Sequence[str], group_by: str) -> dict[str, str]:
    """What the pattern's parentheses capture in each name, or else all that it matches."""
    try:
        pattern = re.compile(group_by)
    except re.error as error:
        raise InputError(
            f"data.group_by={group_by} is neither a column of the label table nor a regular "
            f"expression: {error}. Correct it."
        ) from None
    matches = {video: pattern.search(video) for video in videos}
    found = {
        video: "/".join(filter(None, match.groups())) or match[0]
        for video, match in matches.items()
        if match and match[0]
    }
    if missed := [video for video in videos if video not in found]:
        raise InputError(
            f"data.group_by={group_by} is no filled column of the label table, and as a regular "
            f"expression it does not match {len(missed)} of the {len(videos)} video names: "
            f"{some(missed)}. Give a column's heading, or a pattern such as '^[^_]+' that matches "
            "part of every name, without its extension."
        )
    return found
