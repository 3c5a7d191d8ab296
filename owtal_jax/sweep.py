"""Trains and scores settings × folds × seeds. Run it again to go on where it stopped."""

from owtal_jax.core import cli
from owtal_jax.core.experiments import sweep
from owtal_jax.localization.study import STUDY


def main() -> None:
    sweep.main(STUDY, __doc__)


if __name__ == "__main__":
    cli.run(main)
