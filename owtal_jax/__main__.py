"""The `owtal` command, which hands its arguments to a command of either package."""

import runpy
import sys
from collections.abc import Mapping
from typing import NoReturn

from owtal_jax.core.errors import suggest

# Listed by hand, because importing a command to ask for its summary would import JAX.
_ACTIONS = {
    "check": "validate and summarise a recipe's data",
    "train": "train a model, evaluate it and write a report",
    "predict": "find the actions in videos, with a model or by name",
    "evaluate": "score predictions against annotations",
    "sweep": "cross-validate, and compare settings and seeds",
    "teach": "add classes to a model from a few examples",
    "review": "label videos and check proposals in the browser",
    "extract": "turn videos into features",
    "export": "write a model's networks as StableHLO or a SavedModel",
    "convert": "turn a checkpoint of CELL's authors into a model",
    "tables": "reproduce a table of CELL's paper",
    "fetch": "download optional language resources",
    "search": "rank moments across many videos, by sentence or example",
    "ground": "find the moments that sentences describe: see `owtal ground --help`",
}
_SENTENCES = {
    "check": "validate and summarise a recipe's data",
    "train": "train a grounding model, evaluate it and write a report",
    "predict": "find the moments that sentences describe",
    "evaluate": "score predictions against annotations",
    "sweep": _ACTIONS["sweep"],
    "search": _ACTIONS["search"],
    "export": "write a model's network as StableHLO or a SavedModel",
    "tables": "reproduce a table of DeNet's paper",
}


def main() -> None:
    program, package, commands, words = "owtal", "owtal_jax", _ACTIONS, sys.argv[1:]
    if words[:1] == ["ground"]:
        program, package, commands, words = "owtal ground", "grounding_jax", _SENTENCES, words[1:]
    if not words:
        _fail(_usage(program, commands))
    command, *flags = words
    if command in ("-h", "--help"):
        print(_usage(program, commands))
        return
    if command not in commands:
        _fail(f"error: {program} has no command {command!r}. {suggest(command, commands)}")
    module = f"{'grounding_jax' if command == 'search' else package}.{command}"
    # As under `python -m`, a config may name a user's own classes in the working directory.
    sys.path.insert(0, "")
    sys.argv = [f"{program} {command}", *flags]
    runpy.run_module(module, run_name="__main__")


def _usage(program: str, commands: Mapping[str, str]) -> str:
    listed = "\n".join(f"  {name:10}{summary}" for name, summary in commands.items())
    return (
        f"usage: {program} COMMAND ...\n\nFind when things happen in untrimmed video.\n\n"
        f"commands:\n{listed}\n\n`{program} COMMAND --help` lists a command's flags."
    )


def _fail(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    main()
