"""Tables of backbones and methods by name, which a user's own classes can join."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from owtal_jax.core.config import settings
from owtal_jax.core.errors import InputError, suggest


class Choice(TypedDict):
    """A backbone or method, as model.json records it."""

    name: str
    options: dict[str, Any]


class Registry:
    """Maps names to `module:Class` paths, imported only when used."""

    def __init__(self, kind: str, paths: Mapping[str, str]) -> None:
        self.kind = kind
        self.paths = dict(paths)

    def configured(self, name: str) -> Any:
        """The class that a config names: a built-in one, or the user's by its import path."""
        module, colon, attribute = self.paths.get(name, name).partition(":")
        if not colon:
            raise InputError(f"There is no {self.kind} {name!r}. {suggest(name, self.paths)}")
        try:
            return getattr(importlib.import_module(module), attribute)
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise InputError(f"The {self.kind} {name} cannot be imported: {error}.") from error

    def sections(self) -> dict[str, type]:
        """The config sections of the built-in classes."""
        kinds = map(self.configured, self.paths)
        return {kind.section: kind.Options for kind in kinds if kind.section}

    def chosen(self, config: Mapping[str, Any], default: str | None = None) -> tuple[str, Any]:
        """The name that a config chooses, and that class's options from the config."""
        name = settings.convert(config[self.kind] or default, str, self.kind)
        kind = self.configured(name)
        return name, settings.read(kind.Options, config.get(kind.section, {}), kind.section)

    def restore(self, stored: Choice, trusted: Sequence[type | str], *args: Any) -> Any:
        """An instance from the name and options in a saved model."""
        kind = self._trusted(stored["name"], trusted)
        return kind(settings.read(kind.Options, stored["options"], kind.section), *args)

    def _trusted(self, name: str, trusted: Sequence[type | str]) -> Any:
        """The class that a saved model names. A stored file never decides what is imported."""
        for kind in trusted:
            if isinstance(kind, type) and name == f"{kind.__module__}:{kind.__qualname__}":
                return kind
        if name in self.paths or name in trusted:
            return self.configured(name)
        if ":" not in name:
            raise InputError(f"The model uses the {self.kind} {name!r}. Upgrade owtal-jax.")
        raise InputError(
            f"The model uses the {self.kind} {name}, which is not part of owtal-jax. If you trust "
            f"that code, pass --trust={name}, or `trust=[TheClass]` to `load`."
        )
