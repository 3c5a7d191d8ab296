"""Reproduces a table of DeNet's paper. Run it again to go on where it stopped."""

from grounding_jax.grounding import TASK
from grounding_jax.grounding.reporting import paper_tables
from grounding_jax.grounding.task import train_and_evaluate
from owtal_jax.core import cli
from owtal_jax.core.config import recipes
from owtal_jax.core.experiments import tables


def main() -> None:
    flags, recipe = recipes.parse_flags(tables.parser(TASK, __doc__, paper_tables.NUMBERS))
    table = paper_tables.table(flags.table, flags.add)
    tables.run(flags, TASK, table, recipe, {"": recipe}, train_and_evaluate)


if __name__ == "__main__":
    cli.run(main)
