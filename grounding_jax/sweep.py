"""Trains and scores settings × folds × seeds. Run it again to go on where it stopped."""

from grounding_jax.grounding.study import STUDY
from owtal_jax.core import cli
from owtal_jax.core.experiments import sweep


def main() -> None:
    sweep.main(STUDY, __doc__)


if __name__ == "__main__":
    cli.run(main)
