"""Validates and summarises a recipe's data without training, and estimates a run's cost."""

from grounding_jax.grounding import TASK, demo
from grounding_jax.grounding.config import Settings
from grounding_jax.grounding.summary import summarise
from owtal_jax.core import cli
from owtal_jax.core.training import check


def main() -> None:
    check.run(TASK, __doc__, Settings, demo.SET, summarise)


if __name__ == "__main__":
    cli.run(main)
