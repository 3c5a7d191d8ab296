"""One folder of videos or feature files for each class, perhaps inside train/ and test/."""

import collections
import filecmp
import logging
from collections.abc import Iterator

from etils import epath

from owtal_jax.core.annotations import entries, fields, ids
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Video, canonical_subset
from owtal_jax.core.errors import InputError, some

NAME = "one folder per class"

MAX_DEPTH = 8

_log = logging.getLogger(__name__)


def matches(path: epath.Path) -> bool:
    return path.is_dir() and any(_files(path))


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    found = list(_files(path))
    tops = {canonical_subset(parts[0]) for parts in found if parts[1:]}
    level = int(tops <= {"train", "val", "test"} and any(parts[2:] for parts in found))
    if len({parts[: level + 1] for parts in found if parts[level + 1 :]}) < 2:
        # A lone folder is more likely a project's videos/ than a class.
        raise InputError(
            f"{path} has files such as {'/'.join(found[0])}, but not in two or more class "
            "folders. Give each class a folder, or give a table of labels."
        )
    if loose := ["/".join(parts) for parts in found if len(parts) < level + 2]:
        _log.warning("%s: left out, for being in no class's folder: %s.", path, some(loose))
    namesakes = collections.defaultdict(list)
    for parts in found:
        if len(parts) >= level + 2:
            namesakes[ids.without_extension(parts[-1])].append(parts)
    rows = []
    for group in namesakes.values():
        first, *others = (path.joinpath(*parts) for parts in group)
        is_one_video = all(filecmp.cmp(first, other, shallow=False) for other in others)
        for parts in group:
            where, folder = str(path.joinpath(*parts)), parts[level]
            labels = [] if fields.is_blank(folder) else [fields.label(folder, where)]
            # Ids hold folders only where names recur, as the features' ids do.
            name = "/".join(group[0] if is_one_video else parts) if others else parts[-1]
            rows.append(
                entries.Entry(where, name, labels, subset=parts[0].lower() if level else None)
            )
    return entries.join(rows)


def _files(folder: epath.Path, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The parts of each video's or feature file's path below the folder."""
    if len(above) > MAX_DEPTH:
        raise InputError(
            f"{folder} is over {MAX_DEPTH} folders deep. Give the folder that holds the classes' "
            "folders, with no link back to itself."
        )
    for child in fields.children(folder):
        if child.is_dir():
            yield from _files(child, (*above, child.name))
        elif ids.without_extension(child.name) != child.name:
            yield (*above, child.name)
