"""Validates and summarises a recipe's data without training."""

import dataclasses

from grounding_jax.grounding import TASK, demo
from grounding_jax.grounding.config import Settings
from grounding_jax.grounding.summary import summarise
from owtal_jax.core import cli
from owtal_jax.core.config import recipes


def main() -> None:
    _, recipe = recipes.parse_flags(cli.parser("grounding_jax.check", __doc__))
    settings = Settings.of(recipe.config(TASK))
    with demo.SET.in_scratch(settings.data) as data:
        for line in summarise(dataclasses.replace(settings, data=data)):
            print(line, flush=True)


if __name__ == "__main__":
    cli.run(main)
