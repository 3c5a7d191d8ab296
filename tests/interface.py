"""Lists what is public, one line for each promise. For a release: python -m tests.interface"""

import argparse
import importlib
import inspect
import pathlib
import re
from unittest import mock

PACKAGES = ("owtal_jax", "grounding_jax")
ROOT = pathlib.Path(__file__).parents[1]


class Parsed(Exception):
    pass


def parser_of(main):
    def stop(parser, *_):
        raise Parsed(parser)

    with mock.patch.multiple(
        argparse.ArgumentParser, parse_known_args=stop, parse_intermixed_args=stop
    ):
        try:
            main()
        except Parsed as parsed:
            return parsed.args[0]


def commands(package):
    for file in sorted((ROOT / package).glob("*.py")):
        if '__name__ == "__main__"' in file.read_text():
            command = f"{package}.{file.stem}"
            for action in parser_of(importlib.import_module(command).main)._actions:
                for flag in action.option_strings or [action.dest.upper()]:
                    yield f"command {command} {flag}"
                    yield from (f"command {command} {flag}={c}" for c in action.choices or ())


def parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        is_positional = parameter.kind == parameter.POSITIONAL_OR_KEYWORD
        yield f"parameter {name} {parameter.name}"
        if is_positional:
            yield f"parameter {name} {parameter.name} at {position}"
        if parameter.default is not parameter.empty:
            yield f"parameter {name} {parameter.name} is optional"


def names(module):
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        yield f"name {path}"
        if inspect.ismodule(value):
            yield from names(value)
        elif inspect.isfunction(value):
            yield from parameters(path, value)
        elif inspect.isclass(value):
            for member in sorted({*vars(value), *vars(value).get("__annotations__", ())}):
                if not member.startswith("_"):
                    yield f"name {path}.{member}"
                    if inspect.isroutine(function := getattr(value, member, None)):
                        yield from parameters(f"{path}.{member}", function)


def keys(config, prefix):
    for key, value in config.items():
        yield from keys(value, f"{prefix}{key}.") if hasattr(value, "items") else [prefix + key]


def promises():
    for package in map(importlib.import_module, PACKAGES):
        yield from commands(package.__name__)
        yield from keys(package.default_config(), f"key {package.__name__} ")
        yield from names(package)
    yield from (f"recipe {file.stem}" for file in sorted(ROOT.glob("configs/[!_]*.py")))
    for target in re.findall(r"^(\w[\w-]*):", (ROOT / "Makefile").read_text(), re.MULTILINE):
        yield f"make {target}"
    for script in sorted(ROOT.glob("launch/*.sh")):
        for flag in sorted(set(re.findall(r"^ *(--[\w-]+)(?:=\*)?[) ]", script.read_text(), re.M))):
            yield f"launcher {script.name} {flag}"


if __name__ == "__main__":
    print(*dict.fromkeys(promises()), sep="\n")
