"""Recipes, each a module with `get_config(variant)`, and helpers for writing your own."""

from collections.abc import Mapping, Sequence

from ml_collections import ConfigDict, FieldReference

from owtal_jax.core.errors import InputError, suggest

__all__ = ["ByMethod", "check_variant"]


class ByMethod(FieldReference):
    """A recipe's number for the method that is chosen after any overrides; unset for others."""

    def __init__(self, config: ConfigDict, numbers: Mapping[str, int]) -> None:
        super().__init__(None, int)
        self._config, self._numbers = config, numbers

    def get(self) -> int | None:
        return self._numbers.get(self._config.method)


def check_variant(variant: str, variants: Sequence[str]) -> None:
    """Raises an InputError that offers the nearest name, unless the recipe has this variant."""
    if variant not in variants:
        raise InputError(f"The recipe has no variant {variant!r}. {suggest(variant, variants)}")
