"""Recipe defaults that a later release changed. A run keeps those that it began with."""

from collections.abc import Mapping
from typing import Any

# For each revision of the recipes after the first: the keys that it changed, from what and to what.
CHANGES: dict[int, dict[str, tuple[Any, Any]]] = {
    2: {},
}
REVISION = max(CHANGES)


def revision_of(record: Mapping[str, Any] | None) -> int:
    """The revision that a run began with, from its config.json; the newest for a new run."""
    return REVISION if record is None else record.get("recipes", 1)


def kept_by(record: Mapping[str, Any] | None, config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a flattened config that differ from the run's only as the default does."""
    stored = record["config"] if record else {}
    kept: dict[str, Any] = {}
    for revision in range(REVISION, revision_of(record), -1):
        for key, (before, after) in CHANGES[revision].items():
            if kept.get(key, config.get(key)) == after:
                kept[key] = before
    # A key that the run lacks was added with the change.
    return {key: value for key, value in kept.items() if stored.get(key, value) == value}
