"""From `--config=recipe[:variant] --config.key=value` to a locked config and a run directory."""

import argparse
import dataclasses
import importlib.util
import logging
import pathlib
import runpy
import traceback
from collections.abc import Mapping

from ml_collections import ConfigDict

from owtal_jax.core.config import origins, settings
from owtal_jax.core.config.options import is_operational
from owtal_jax.core.errors import InputError, suggest
from owtal_jax.core.storage import files

_OVERRIDE = "--config."

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A recipe's name or path, with its variant and the user's overrides as typed."""

    source: str
    variant: str = ""
    overrides: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def parse(cls, flag: str, overrides: Mapping[str, str] | None = None) -> "Recipe":
        source, colon, variant = flag.rpartition(":")
        if not colon or variant.endswith(".py"):
            source, variant = flag, ""
        return cls(source, variant, overrides or {})

    @classmethod
    def of(cls, config: ConfigDict) -> "Recipe":
        """The shipped recipe and the overrides that spell a config which was made in Python."""
        recipes = {key: setting.recipe for key, setting in origins.settings_of(config)}
        usual = "custom" if config.task == "owtal_jax" else "custom_grounding"
        recipe = cls.parse(recipes.get("task") or usual)
        base = settings.flatten(recipe.config(config.task))
        overrides = {
            key: ",".join(map(str, value)) if isinstance(value, list) else str(value)
            for key, value in settings.flatten(config).items()
            if key not in base or base[key] != value
        }
        return dataclasses.replace(recipe, overrides=overrides)

    def flags(self) -> list[str]:
        """The arguments from which `parse_flags` reads this recipe."""
        name = f"{self.source}:{self.variant}" if self.variant else self.source
        return [f"--config={name}", *(f"{_OVERRIDE}{k}={v}" for k, v in self.overrides.items())]

    def config(self, task: str) -> ConfigDict:
        path = self._path()
        try:
            get_config = runpy.run_path(str(path))["get_config"]
            config = get_config(self.variant) if self.variant else get_config()
        except InputError:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(path)]
            where = f"{path}, line {lines[-1]}" if lines else path
            raise InputError(f"{where}: get_config({self.variant!r}) failed: {error!r}") from error
        if not isinstance(config, ConfigDict) or "task" not in config:
            raise InputError(f"{path}: get_config must return a config built on default_config().")
        if config.task != task:
            raise InputError(f"{path} is a recipe for `python -m {config.task}.train`, not {task}.")
        config.lock()
        for key, text in self.overrides.items():
            override(config, key, text)
        return config

    def changed(self, overrides: Mapping[str, str]) -> "Recipe":
        return dataclasses.replace(self, overrides={**self.overrides, **overrides})

    def splits(self) -> tuple[str, ...]:
        """The variants that a table averages over: the chosen one, or else the recipe's SPLITS."""
        if self.variant:
            return (self.variant,)
        return runpy.run_path(str(self._path())).get("SPLITS", ("",))

    def default_workdir(self) -> str:
        """runs/<recipe>[-<variant>][-<hash of the overrides that affect the result>]"""
        changed = sorted(item for item in self.overrides.items() if not is_operational(item[0]))
        digest = files.digest(repr(changed).encode(), 8) if changed else ""
        parts = (pathlib.Path(self.source).stem, self.variant, digest)
        return "runs/" + "-".join(part for part in parts if part)

    def _path(self) -> pathlib.Path:
        path = pathlib.Path(self.source)
        if path.is_file():
            return path
        shipped = {file.stem: file for file in _shipped_folder().glob("[!_]*.py")}
        if path.stem in shipped and str(path.parent) in (".", "configs"):
            return shipped[path.stem]
        raise InputError(f"There is no recipe {self.source}. {suggest(path.stem, shipped)}")


def _shipped_folder() -> pathlib.Path:
    installed = importlib.util.find_spec("owtal_jax.configs")
    if installed and installed.origin:
        return pathlib.Path(installed.origin).parent
    return pathlib.Path(__file__).parents[2] / "configs"  # A checkout that was never installed.


def override(config: ConfigDict, key: str, text: str) -> None:
    """Sets a dotted key from command-line text. `None` unsets it."""
    keys = settings.flatten(config)
    if key not in keys:
        raise InputError(f"There is no setting {key}. {suggest(key, keys)}")
    *sections, name = key.split(".")
    for part in sections:
        config = config[part]
    kind = config.get_type(name)
    if text == "None":
        config[name] = None
    elif kind in (bool, int, float, str):
        config[name] = settings.convert(text, kind, key)
    else:
        with config.ignore_type():
            config[name] = text  # A list, which `settings.read` splits.


def parse_flags(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, Recipe]:
    """Parses a command line that has --config and any number of overrides, in any order."""
    parser.add_argument("--config", required=True, metavar="RECIPE[:VARIANT]", help="path or name")
    flags, overrides = parse_overrides(parser)
    return flags, Recipe.parse(flags.config, overrides)


def parse_overrides(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, dict[str, str]]:
    parser.epilog = "Change any setting with --config.KEY=VALUE; docs/settings.md lists them."
    flags, rest = parser.parse_known_args()
    overrides: dict[str, str] = {}
    while rest:
        flag = rest.pop(0)
        if not flag.startswith(_OVERRIDE):
            parser.error(f"unrecognized argument {flag}; settings are {_OVERRIDE}KEY=VALUE")
        key, equals, text = flag.removeprefix(_OVERRIDE).partition("=")
        if not equals:
            text = rest.pop(0) if rest and not rest[0].startswith("--") else "true"
        if (earlier := overrides.get(key, text)) != text:  # Scripts append to a shared list.
            logger.warning("%s%s is given twice: %r replaces %r.", _OVERRIDE, key, text, earlier)
        overrides[key] = text
    return flags, overrides
