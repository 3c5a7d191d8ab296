import pytest

import grounding_jax
from owtal_jax.core.config import former_defaults
from owtal_jax.core.config.settings import flatten
from owtal_jax.core.experiments.jobs import TableRun
from owtal_jax.core.storage import files
from tests.helpers import recipe

RATE = "co2net.learning_rate"


@pytest.mark.parametrize(
    ("record", "given", "kept"),
    [
        ({"config": {RATE: 1e-3}}, 3e-4, 1e-3),
        ({"config": {RATE: 1e-3}}, 5e-4, None),  # The user changed it, which the guard reports.
        ({"config": {RATE: 3e-4}}, 3e-4, None),  # The user chose today's default from the start.
        ({"config": {RATE: 1e-3}, "recipes": 2}, 3e-4, None),
        (None, 3e-4, None),
    ],
)
def test_only_a_changed_default_is_put_back(record, given, kept):
    assert former_defaults.kept_by(record, {RATE: given}).get(RATE) == kept


def test_a_grounding_run_gains_no_setting_of_the_other_package():
    config = flatten(grounding_jax.default_config())
    assert former_defaults.kept_by({"config": config}, config) == {}


def test_a_table_says_which_defaults_its_earlier_runs_keep(tmp_path):
    run = TableRun("CELL", 0, recipe("custom", {}), tmp_path, None)
    assert run.notes() == []
    record = {"format_version": 1, "config": {RATE: 1e-3}, "identity": {}}
    files.write_json(tmp_path / "config.json", record)
    assert f"{RATE}=0.001" in run.notes()[0]
