"""Which values of a config are defaults of owtal-jax, and which the user chose.

A later release may change a default, and a run that is resumed then keeps its own.
"""

from collections.abc import Iterator
from typing import Any

from ml_collections import ConfigDict, FieldReference


class Reference(FieldReference):
    """A FieldReference whose subclasses' attributes survive copying and pickling."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)


class Setting(Reference):
    """A config's value, which notices when it is assigned.

    Attributes:
        initial: Its value before any recipe. For a new setting, this is what earlier runs did.
        recipe: The shipped recipe that it was left at, "" for `default_config`, or None once it
            has been assigned.
    """

    def __init__(self, default: Any, field_type: type | None = None) -> None:
        super().__init__(default, field_type)
        self.initial = default
        self.recipe: str | None = ""

    def set(self, value: Any, type_safe: bool = True) -> None:
        super().set(value, type_safe)
        self.recipe = None

    def set_default(self, value: Any) -> None:
        super().set(value, type_safe=False)


def settings_of(config: ConfigDict, prefix: str = "") -> Iterator[tuple[str, Setting]]:
    """With dotted keys. Keys that the user added, or copied as plain values, are left out."""
    for key, value in config.items(preserve_field_references=True):
        if isinstance(value, Setting):
            yield prefix + key, value
        elif isinstance(value, ConfigDict):
            yield from settings_of(value, f"{prefix}{key}.")


def mark_as_defaults(config: ConfigDict, recipe: str) -> None:
    for _, setting in settings_of(config):
        setting.recipe = recipe
