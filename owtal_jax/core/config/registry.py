"""Tables of backbones and methods by name, which a user's own classes can join."""

import dataclasses
import functools
import importlib
import importlib.util
import pathlib
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from owtal_jax.core.config import settings
from owtal_jax.core.errors import InputError, suggest


class Choice(TypedDict):
    """A backbone or method, as model.json records it."""

    name: str
    options: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Registry:
    """Maps names to `module:Class` paths, imported only when used.

    Attributes:
        adapt: Turns a class that the user names into one of this kind.
    """

    kind: str
    paths: Mapping[str, str]
    adapt: Callable[[Any], Any] = lambda kind: kind

    def configured(self, name: str) -> Any:
        """The class that a config names: a built-in one, or `module:Class` or `file.py:Class`."""
        module, colon, attribute = self.paths.get(name, name).rpartition(":")
        if not colon:
            raise InputError(f"There is no {self.kind} {name!r}. {suggest(name, self.paths)}")
        try:
            found = getattr(_imported(module), attribute)
        except (OSError, ImportError, AttributeError, ValueError, TypeError) as error:
            raise InputError(f"The {self.kind} {name} cannot be imported: {error}.") from error
        return self.adapt(found)

    def sections(self) -> dict[str, type]:
        """The config sections of the built-in classes."""
        kinds = map(self.configured, self.paths)
        return {kind.section: kind.Options for kind in kinds if kind.section}

    def chosen(self, config: Mapping[str, Any], default: str | None = None) -> tuple[str, Any]:
        """The name that a config chooses, and that class's options from the config."""
        name = settings.convert(config[self.kind] or default, str, self.kind)
        kind = self.configured(name)
        return name, settings.read(kind.Options, config.get(kind.section, {}), kind.section)

    def restore(self, stored: Choice, trust: Sequence[type | str], *args: Any) -> Any:
        """An instance from the name and options in a saved model."""
        kind = self.trusted(stored["name"], trust)
        return kind(settings.read(kind.Options, stored["options"], kind.section), *args)

    def trusted(self, name: str, trust: Sequence[type | str]) -> Any:
        """The class that a saved model names. A stored file never decides what is imported."""
        as_module = _as_module(name)
        for kind in trust:
            if isinstance(kind, type) and as_module == f"{kind.__module__}:{kind.__qualname__}":
                return self.adapt(kind)
            if isinstance(kind, str) and _as_module(kind) == as_module:  # Its file may have moved.
                return self.configured(kind)
        if name in self.paths:
            return self.configured(name)
        if ":" not in name:
            raise InputError(f"The model uses the {self.kind} {name!r}. Upgrade owtal-jax.")
        raise InputError(
            f"The model uses the {self.kind} {name}, which is not part of owtal-jax. If you trust "
            f"that code, pass --trust={name}, or `trust=[TheClass]` to `load`."
        )


def _as_module(name: str) -> str:
    """`models/mine.py:Net` as `mine:Net`."""
    module, _, attribute = name.rpartition(":")
    return f"{pathlib.PurePath(module).stem}:{attribute}" if module.endswith(".py") else name


def _imported(module: str) -> types.ModuleType:
    if module.endswith(".py"):
        return _from_file(pathlib.Path(module).expanduser().resolve())
    return importlib.import_module(module)


@functools.cache
def _from_file(path: pathlib.Path) -> types.ModuleType:
    spec = importlib.util.spec_from_file_location(f"<{path}>", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
