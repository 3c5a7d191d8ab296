"""Validates and summarises a recipe's data without training, and estimates a run's cost."""

import dataclasses

from grounding_jax.grounding import TASK, demo
from grounding_jax.grounding.config import Settings
from grounding_jax.grounding.summary import summarise
from owtal_jax.core import cli
from owtal_jax.core.config import recipes


def main() -> None:
    parser = cli.parser("grounding_jax.check", __doc__)
    parser.add_argument("--quick", action="store_true", help="do not time training steps")
    flags, recipe = recipes.parse_flags(parser)
    settings = Settings.of(recipe.config(TASK))
    splits = None if flags.quick else len(recipe.splits())
    with demo.SET.in_scratch(settings.data) as data:
        for line in summarise(dataclasses.replace(settings, data=data), splits):
            print(line, flush=True)


if __name__ == "__main__":
    cli.run(main)
