"""Validates and summarises a recipe's data without training, and estimates a run's cost."""

from owtal_jax.core import cli
from owtal_jax.core.training import check
from owtal_jax.localization import TASK, demo
from owtal_jax.localization.config import Settings
from owtal_jax.localization.summary import summarise


def main() -> None:
    check.run(TASK, __doc__, Settings, demo.SET, summarise)


if __name__ == "__main__":
    cli.run(main)
