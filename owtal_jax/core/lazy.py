"""Lazy exports, so that importing a package does not import JAX."""

import pkgutil
import sys
import types
from collections.abc import Mapping
from typing import Any


def export(module: str, paths: Mapping[str, str]) -> None:
    """Gives a module names that are imported on first use, each from a `module:name` path."""

    class LazyModule(types.ModuleType):
        def __getattr__(self, name: str) -> Any:
            if name not in paths:
                raise AttributeError(f"module {module!r} has no attribute {name!r}")
            return pkgutil.resolve_name(paths[name])

        def __setattr__(self, name: str, value: Any) -> None:
            # Importing the command `evaluate` must not hide the function of that name.
            if not (name in paths and isinstance(value, types.ModuleType)):
                super().__setattr__(name, value)

        def __dir__(self) -> list[str]:
            return sorted({*vars(self), *paths})

    sys.modules[module].__class__ = LazyModule
