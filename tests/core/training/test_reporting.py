import argparse
import logging
import shlex
import subprocess
import sys

import pytest
from owtal_jax.configs import demo

from owtal_jax import default_config
from owtal_jax.core.config import recipes
from owtal_jax.core.config.settings import flatten
from owtal_jax.core.presentation.warnings import recorded_warnings
from owtal_jax.core.training.reporting import sweep_command
from owtal_jax.localization.config import Settings


@pytest.mark.parametrize("make", [default_config, demo.get_config])
def test_the_sweep_command_spells_the_config(make, monkeypatch):
    config = make()
    config.data.annotations = ["it's; $(here).csv", "b c.csv"]
    config.data.group_by, config.train.steps = r"(s\d+)_", 7
    words = shlex.split(sweep_command(config, None, "/runs/a b/", 30))
    assert words[:3] == ["python", "-m", "owtal_jax.sweep"]
    assert words[-2:] == ["--folds=groups", "--output=/runs/a b-folds"]
    monkeypatch.setattr(sys, "argv", words[2:-2])
    again = recipes.parse_flags(argparse.ArgumentParser())[1].config("owtal_jax")
    assert Settings.of(again) == Settings.of(config)
    assert flatten(again).keys() == flatten(config).keys()


def test_there_are_no_more_folds_than_videos():
    recipe = recipes.Recipe("mine.py", "", {"seed": "1"})
    command = sweep_command(demo.get_config(), recipe, "gs://b/run", 4)
    assert command.endswith("--config=mine.py --config.seed=1 --folds=4 --output=gs://b/run-folds")


def test_warnings_are_recorded_only_within_the_outermost_block():
    logger = logging.getLogger("grounding_jax.any")
    with recorded_warnings() as outer:
        logger.warning("first %d", 1)
        with recorded_warnings() as inner:
            logger.info("no warning")
        logger.warning("second")
    logger.warning("late")
    assert outer == inner == ["first 1", "second"]


def test_recording_does_not_hide_a_warning_from_a_plain_program():
    code = (
        "import logging; from owtal_jax.core.presentation.warnings import recorded_warnings\n"
        "with recorded_warnings(): logging.getLogger('owtal_jax.any').warning('look')"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stderr == b"look\n"
