"""Recipe defaults that a later release changed. A run keeps those that it began with."""

from collections.abc import Mapping
from typing import Any

# For each revision of the recipes after the first: the keys that it changed, from what and to what.
CHANGES: dict[int, dict[str, tuple[Any, Any]]] = {
    2: {
        "data.with_change": (True, None),
        "co2net.learning_rate": (1e-3, 3e-4),
        "co2net.class_threshold": (0.2, 0.1),
        "asmloc.stage_shares": ([1, 1, 1, 5], [1, 1]),
        "asmloc.action_divisor": (8, 2),
        "asmloc.background_divisor": (3, 10),
        "asmloc.action_weight": (1.0, 5.0),
        "asmloc.class_threshold": (0.25, 0.1),
    },
    3: {
        "data.test_prefers_segments": (False, True),
        "data.extractor_version": (1, None),
    },
    4: {
        "method": ("cell_segment", "exemplar"),
        "data.supervision": ("tags", "auto"),
        "denet.cover": (False, True),
    },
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
            if key in config and kept.get(key, config[key]) == after:
                kept[key] = before
    # A key that the run lacks was added with the change.
    return {key: value for key, value in kept.items() if stored.get(key, value) == value}
