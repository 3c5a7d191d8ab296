"""Validates and summarises a recipe's data without training."""

import dataclasses

from owtal_jax.core import cli
from owtal_jax.core.config import recipes
from owtal_jax.localization import TASK, demo
from owtal_jax.localization.config import Settings
from owtal_jax.localization.summary import summarise


def main() -> None:
    _, recipe = recipes.parse_flags(cli.parser("owtal_jax.check", __doc__))
    settings = Settings.of(recipe.config(TASK))
    with demo.SET.in_scratch(settings.data) as data:
        for line in summarise(dataclasses.replace(settings, data=data)):
            print(line, flush=True)


if __name__ == "__main__":
    cli.run(main)
