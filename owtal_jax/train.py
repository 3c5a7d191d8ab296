"""Trains a localization model, evaluates it and writes a report. Run it again to resume."""

from owtal_jax.core import cli
from owtal_jax.core.training.command import train_command
from owtal_jax.localization import TASK, metrics
from owtal_jax.localization.task import Localization


def main() -> None:
    train_command(TASK, __doc__, Localization, metrics.format_metrics)


if __name__ == "__main__":
    cli.run(main)
