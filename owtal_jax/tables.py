"""Reproduces a table of CELL's paper. Run it again to go on where it stopped."""

import dataclasses

from owtal_jax.core import cli
from owtal_jax.core.config import recipes
from owtal_jax.core.experiments import tables
from owtal_jax.localization import TASK
from owtal_jax.localization.reporting import paper_tables
from owtal_jax.localization.task import train_and_evaluate


def main() -> None:
    parser = tables.parser(TASK, __doc__, paper_tables.NUMBERS)
    parser.add_argument(
        "--split",
        action="append",
        metavar="A,B",
        help="one split's unknown classes; may be repeated (default: the recipe's)",
    )
    flags, recipe = recipes.parse_flags(parser)
    splits = {
        f"split{index}-": recipe.changed({"data.unknown": unknown})
        for index, unknown in enumerate(flags.split or ())
    }
    if not splits:
        for name in recipe.splits():
            splits[f"{name}-".lstrip("-")] = dataclasses.replace(recipe, variant=name)
    table = paper_tables.table(flags.table, flags.add)
    tables.run(flags, TASK, table, recipe, splits, train_and_evaluate)


if __name__ == "__main__":
    cli.run(main)
