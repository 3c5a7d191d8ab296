"""Recipes, each a module with `get_config(variant)`, and helpers for writing your own."""

import functools
import inspect
import pathlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from owtal_jax.core.config import origins
from owtal_jax.core.errors import InputError, suggest
from owtal_jax.core.storage import files

__all__ = ["ByMethod", "check_variant"]

# They tell a release's change to a recipe from a user's. A test gives the new one after a change.
CHECKSUMS = {
    "activitynet": "3eac7f5f",
    "activitynet_captions": "1d831a28",
    "charades": "dce13a77",
    "custom": "06debe09",
    "custom_grounding": "e81d5dff",
    "demo": "8a404563",
    "demo_grounding": "d0b23634",
    "thumos": "2e0f1b92",
}


class ByMethod(origins.Reference):
    """A recipe's number for the method that is chosen after any overrides; unset for others."""

    def __init__(self, config: ConfigDict, numbers: Mapping[str, int]) -> None:
        super().__init__(None, int)
        self._method, self._numbers = config.get_ref("method"), numbers

    def get(self) -> int | None:
        return self._numbers.get(self._method.get())


def check_variant(variant: str, variants: Sequence[str]) -> None:
    """Raises an InputError that offers the nearest name, unless the recipe has this variant."""
    if variant not in variants:
        raise InputError(f"The recipe has no variant {variant!r}. {suggest(variant, variants)}")


def shipped(get_config: Callable[..., ConfigDict]) -> Callable[..., ConfigDict]:
    """Marks a recipe's values as defaults, which a resumed run need not follow when they change.

    The values of a copy, or of a recipe that was edited, are the user's choices.
    """
    file = pathlib.Path(inspect.getfile(get_config))

    @functools.wraps(get_config)
    def marked(*args: Any, **kwargs: Any) -> ConfigDict:
        config = get_config(*args, **kwargs)
        # Recipes build on each other, so all of them must be as they were shipped.
        if file.stem in CHECKSUMS and checksums(file.parent) == CHECKSUMS:
            call = inspect.signature(get_config).bind(*args, **kwargs)
            call.apply_defaults()
            variant = call.arguments.get("variant")
            origins.mark_as_defaults(config, f"{file.stem}:{variant}" if variant else file.stem)
        return config

    return marked


def checksums(folder: pathlib.Path) -> dict[str, str]:
    """Of the shipped recipes in a folder, whatever their line ends."""
    found = (file for file in folder.glob("*.py") if file.stem in CHECKSUMS)
    return {f.stem: files.digest(f.read_bytes().replace(b"\r\n", b"\n"), 8) for f in found}
