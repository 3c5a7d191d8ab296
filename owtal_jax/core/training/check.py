"""The `check` command of both packages."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from owtal_jax.core import cli
from owtal_jax.core.config import recipes
from owtal_jax.core.features.synthetic import GeneratedSet


def run(
    task: str,
    description: str | None,
    settings_class: Any,
    demo: GeneratedSet,
    summarise: Callable[[Any, int | None], Iterable[str]],
) -> None:
    """`summarise` takes the settings and a table's number of splits, or None to time nothing."""
    parser = cli.parser(f"{task}.check", description)
    parser.add_argument("--quick", action="store_true", help="do not time training steps")
    flags, recipe = recipes.parse_flags(parser)
    settings = settings_class.of(recipe.config(task))
    splits = None if flags.quick else len(recipe.splits())
    with demo.in_scratch(settings.data) as data:
        for line in summarise(dataclasses.replace(settings, data=data), splits):
            print(line, flush=True)
