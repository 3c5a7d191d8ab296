"""Typed settings: a dataclass declares a config section, and reads it back checked."""

import dataclasses
import json
import math
import os
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import ml_collections

from owtal_jax.core.config.origins import Setting
from owtal_jax.core.errors import InputError, suggest
from owtal_jax.core.storage import files

Options = TypeVar("Options")

_WORDS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def setting(
    default: Any,
    *,
    at_least: float | None = None,
    above: float | None = None,
    below: float | None = None,
    choices: Sequence[str] = (),
) -> Any:
    """A dataclass field with limits, which hold for each item of a list."""
    limits = {"at_least": at_least, "above": above, "below": below, "choices": choices}
    return dataclasses.field(default=default, metadata=limits)


def section(options: type) -> ml_collections.ConfigDict:
    """The config section that holds a dataclass's defaults."""
    config = ml_collections.ConfigDict()
    for name, hint in typing.get_type_hints(options).items():
        kind, _, listed = _describe(hint)
        # A list also takes a bare item or comma-separated text, so it cannot be typed.
        config[name] = Setting(getattr(options, name), object if listed else kind)
    return config


def read(options: type[Options], values: Mapping[str, Any], name: str) -> Options:
    """Checks section `name` and returns it as its dataclass. Absent keys take their defaults."""
    hints = typing.get_type_hints(options)
    fields = {field.name: field for field in dataclasses.fields(typing.cast(Any, options))}
    checked: dict[str, Any] = {}
    for key, value in values.items():
        full_key = f"{name}.{key}" if name else key
        if key not in fields:
            raise InputError(f"There is no setting {full_key}. {suggest(key, fields)}")
        kind, optional, listed = _describe(hints[key])
        if value is None and optional:
            checked[key] = None
            continue
        own = tuple(convert(item, kind, full_key) for item in (items(value) if listed else [value]))
        for item in own:
            _check_limits(item, fields[key].metadata, full_key)
        checked[key] = own if listed else own[0]
    return options(**checked)


def convert(value: Any, kind: type, key: str) -> Any:
    """The value, or the text that spells it, as a bool, int, float or str."""
    try:
        if kind is bool:
            return _WORDS[str(value).lower()]
        if kind is str:
            return os.fspath(value)
        if kind is int and str(value).isdecimal():
            return int(value)
        number = float(value)
        if math.isfinite(number) and (kind is float or number.is_integer()):
            return kind(number)
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{key} must be {_KIND_NAMES.get(kind, kind.__name__)}, not {value!r}.")


def listed(flat: dict[str, Any]) -> str:
    """Flattened settings, for a message."""
    return ", ".join(f"{key}={value}" for key, value in flat.items())


def flatten(config: ml_collections.ConfigDict | dict[str, Any]) -> dict[str, Any]:
    """Nested settings under dotted keys, with the types that JSON gives back."""
    from flax import traverse_util  # Reading settings must not load JAX.

    nested = config.to_dict() if isinstance(config, ml_collections.ConfigDict) else config
    return json.loads(json.dumps(traverse_util.flatten_dict(nested, sep="."), default=os.fspath))


def _describe(hint: Any) -> tuple[type, bool, bool]:
    """The item type of `T`, `T | None` or `tuple[T, ...]`, and which of the last two it is."""
    if typing.get_origin(hint) in (types.UnionType, typing.Union):
        return typing.get_args(hint)[0], True, False
    if typing.get_origin(hint) is tuple:
        return typing.get_args(hint)[0], False, True
    return hint, False, False


def items(value: Any) -> Sequence[Any]:
    """A list setting's items, however the config spells them."""
    if isinstance(value, tuple | list):
        return value
    if isinstance(value, str):
        return files.split_list(value)
    return [] if value is None else [value]


def _check_limits(value: Any, limits: Mapping[str, Any], key: str) -> None:
    if limits.get("choices") and value not in limits["choices"]:
        raise InputError(f"{key} cannot be {value!r}. {suggest(value, limits['choices'])}")
    if (least := limits.get("at_least")) is not None and value < least:
        raise InputError(f"{key} must be at least {least}, not {value}.")
    if (floor := limits.get("above")) is not None and value <= floor:
        raise InputError(f"{key} must be above {floor}, not {value}.")
    if (ceiling := limits.get("below")) is not None and value >= ceiling:
        raise InputError(f"{key} must be below {ceiling}, not {value}.")


def read_sections(config: Mapping[str, Any], sections: Mapping[str, type]) -> dict[str, Any]:
    return {name: read(options, config.get(name, {}), name) for name, options in sections.items()}


def build_config(task: str, sections: Mapping[str, type], **values: Any) -> Any:
    """A task's default config."""
    config = ml_collections.ConfigDict()
    for name, value in {"task": task, "seed": 0, **values}.items():
        is_typed = isinstance(value, ml_collections.FieldReference)
        config[name] = Setting(value.get(), value.get_type()) if is_typed else Setting(value)
    for name, options in sections.items():
        config[name] = section(options)
    return config


def read_seed(config: Mapping[str, Any]) -> int:
    seed = convert(config["seed"], int, "seed")
    _check_limits(seed, {"at_least": 0, "below": 2**32}, "seed")
    return seed
