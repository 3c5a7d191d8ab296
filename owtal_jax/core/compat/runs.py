"""A run directory's config.json.

Version 1 did not say which settings the user had chosen. They are told by comparison with
released_recipes.json, which must never change. For each task it has the `defaults` of a5494ef, and
what each recipe of a release changed in them. A setting that 390832d lacked has the value that
gives its behaviour.
"""

import functools
import json
from importlib import resources
from typing import Any

Flat = dict[str, Any]  # Settings under dotted keys.

_IDENTITY_KEYS = {
    "the known classes": "known_classes",
    "the training features": "training_features",
    "the training labels": "training_labels",
    "the training queries": "training_queries",
    "the feature streams": "feature_streams",
    "the language resources": "language_resources",
    "the stage boundaries, which train.steps sets,": "stage_starts",
}
_DECODING = "co2net.class_threshold"  # It was part of the identity, though training ignores it.
# Where today's defaults stop, these runs went on.
_WENT_ON: dict[Any, Flat] = {
    "owtal_jax": {"data.skip_unusable": True, "data.unlisted": "skip"},
    "grounding_jax": {"data.skip_unusable": True},
}


def upgrade_run(record: dict[str, Any]) -> dict[str, Any]:
    """A run's record, as the newest version has it."""
    return _from_version_1(record) if record["format_version"] == 1 else record


def _from_version_1(record: dict[str, Any]) -> dict[str, Any]:
    release = "a5494ef" if record.get("recipes") == 4 else "390832d"
    recipes = _released_recipes(release, record["config"].get("task"))
    config, identity = recipes.get("", {}) | record["config"], record["identity"]
    overrides = {name: _overridden(config, recipe) for name, recipe in recipes.items()}
    # With backbone=snippet, a5494ef ran cell_segment where its config said exemplar.
    config |= {key: identity[key] for key in ("method",) if key in identity}
    config |= _WENT_ON.get(config.get("task"), {})
    return {key: value for key, value in record.items() if key != "recipes"} | {
        "format_version": 2,
        "config": config,
        "overrides": overrides,
        "identity": {
            _IDENTITY_KEYS.get(key, key): value
            for key, value in identity.items()
            if key != _DECODING
        },
        "inputs": record.get("inputs", []),
    }


@functools.cache
def _released_recipes(release: str, task: str | None) -> dict[str, Flat]:
    text = (resources.files(__package__) / "released_recipes.json").read_text("utf-8")
    known = json.loads(text).get(task, {})
    return {name: known["defaults"] | own for name, own in known.get(release, {}).items()}


def _overridden(config: Flat, recipe: Flat) -> list[str]:
    """The keys that the user must have set, if the run was of this recipe."""

    def default(key: str) -> Any:
        by_method = isinstance(recipe[key], dict)
        return recipe[key].get(config["method"]) if by_method else recipe[key]

    return [key for key in config if key not in recipe or config[key] != default(key)]
