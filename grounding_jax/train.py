"""Trains a grounding model, evaluates it and writes a report. Run it again to resume."""

from grounding_jax.grounding import TASK, metrics
from grounding_jax.grounding.task import Grounding
from owtal_jax.core import cli
from owtal_jax.core.training.command import train_command


def main() -> None:
    train_command(TASK, __doc__, Grounding, metrics.format_metrics)


if __name__ == "__main__":
    cli.run(main)
