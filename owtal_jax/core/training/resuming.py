"""Whether a config asks for the run that a directory holds, and the settings to resume it with.

A run's record lists the settings that the user chose. One that the user chose neither then nor
now keeps its stored value, whatever the default has become. Any other is as it is asked for now,
and is refused if that changes the run's identity.
"""

import copy
from collections.abc import Mapping
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from owtal_jax.core.config.options import decides_results
from owtal_jax.core.config.origins import settings_of
from owtal_jax.core.config.settings import flatten
from owtal_jax.core.errors import InputError, some

Record = Mapping[str, Any]  # A run's config.json.

# How a message calls the entries of an identity that are not settings. Their keys are stored.
_ENTRIES = {
    "known_classes": "the known classes",
    "training_features": "the training features",
    "training_labels": "the training labels",
    "training_queries": "the training queries",
    "feature_streams": "the feature streams",
    "language_resources": "the language resources",
    "backbone_code": "the definitions in your backbone's file",
    "method_code": "the definitions in your method's file",
    "stage_starts": "the stage boundaries, which train.steps sets,",
}


def overrides_of(config: ConfigDict) -> dict[str, list[str]]:
    """The recipe that a config comes from, with the keys that the user has chosen."""
    recipes = {key: s.recipe for key, s in settings_of(config) if s.recipe is not None}
    recipe = recipes.get("task", "")
    return {recipe: [key for key in flatten(config) if recipes.get(key) != recipe]}


def stored_settings(record: Record, config: ConfigDict) -> dict[str, Any]:
    """The run's settings, with what it did about those that have been added since."""
    return flatten({key: s.initial for key, s in settings_of(config)}) | record["config"]


def kept_defaults(record: Record | None, config: ConfigDict) -> dict[str, Any]:
    """The run's own values of the defaults that have changed since it began."""
    if record is None or record["config"].get("task") != config.task:
        return {}
    ((recipe, chosen_now),) = overrides_of(config).items()
    if recipe not in record.get("overrides", ()):
        return {}
    chosen, stored = {*chosen_now, *record["overrides"][recipe]}, stored_settings(record, config)
    return {
        key: stored[key]
        for key, value in flatten(config).items()
        if key not in chosen and decides_results(key) and stored[key] != value
    }


def with_defaults(config: ConfigDict, defaults: Mapping[str, Any]) -> ConfigDict:
    """A copy with these values, which do not count as the user's choice."""
    config = copy.deepcopy(config)
    for key, setting in settings_of(config):
        if key in defaults:
            setting.set_default(defaults[key])
    return config


def check_same(folder: epath.Path, stored: Mapping[str, Any], identity: Mapping[str, Any]) -> None:
    """Refuses a directory unless `identity` has every entry of its stored one, unchanged."""
    changes = []
    for key, was in stored.items():
        if key in identity and identity[key] != was:
            values = f"{key} was {was!r} and is {identity[key]!r}"
            changes.append(f"{_ENTRIES[key]} differ" if key in _ENTRIES else values)
    if lost := [key for key in stored if key not in identity]:
        changes.append(f"it has {some(lost, 3)}, which this run has not")
    if changes:
        raise InputError(
            f"{folder} holds a different run: {some(changes, 4)}. "
            "Use another --workdir, or delete that one to start afresh."
        )
