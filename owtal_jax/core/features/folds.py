"""Cross-validation's folds. They do not depend on the seed, so all a sweep's runs share them."""

import collections
from collections.abc import Sequence

from owtal_jax.core.annotations.records import Query, Video
from owtal_jax.core.errors import InputError, counted
from owtal_jax.core.storage import files

BY_GROUP = "groups"


def deal(records: Sequence[Video | Query], folds: str) -> dict[str, set[str]]:
    """Each fold's test videos, by its group's name or its number. No group is in two."""
    members: dict[str, set[str]] = collections.defaultdict(set)
    labels: dict[str, set[str]] = collections.defaultdict(set)
    for record in records:
        members[unit := record.group or record.video].add(record.video)
        labels[unit].update(record.labels if isinstance(record, Video) else ())
    # What is only partly checked cannot be scored, so it trains in every fold.
    scored = {r.group or r.video for r in records if not (isinstance(r, Video) and r.is_partial)}
    members = {unit: own for unit, own in members.items() if unit in scored}
    count = max(len(members), 2) if folds == BY_GROUP else int(folds)
    if count > len(members):
        unit = "group" if any(record.group for record in records) else "video"
        raise InputError(
            f"{count} folds need as many checked {unit}s with features, but the annotations have "
            f"{counted(len(members), unit)}. Ask for fewer folds, or add videos."
        )
    if folds == BY_GROUP:
        return dict(sorted(members.items()))

    def order(unit: str) -> tuple[int, list[str], str]:
        """The largest go first, for even folds, and like labels together, for stratified ones."""
        return -len(members[unit]), sorted(labels[unit]), files.digest(ascii(unit).encode())

    dealt: dict[str, set[str]] = {str(number + 1): set() for number in range(count)}
    for unit in sorted(members, key=order):
        min(dealt.values(), key=len).update(members[unit])
    return dealt
