"""Which settings a run resumes with, once the defaults are no longer those that it began with."""

import json
import shutil

import pytest
from etils import epath

import owtal_jax
from owtal_jax import configs
from owtal_jax.core.config.origins import settings_of
from owtal_jax.core.config.recipes import Recipe
from owtal_jax.core.config.settings import flatten
from owtal_jax.core.errors import InputError
from owtal_jax.core.experiments.jobs import PlannedRun
from owtal_jax.core.storage import files, guards
from owtal_jax.core.training import resuming
from tests.helpers import recipe
from tests.test_released import CONFIGS, HALF_DONE, PACKAGES, RELEASED, enter_half_done

RATE = "co2net.learning_rate"


def record_of(config):
    return {"config": flatten(config), "overrides": resuming.overrides_of(config)}


def in_a_later_release(config, defaults):
    chosen = {key for key, setting in settings_of(config) if setting.recipe is None}
    return resuming.with_defaults(config, {k: v for k, v in defaults.items() if k not in chosen})


def asked_by(name):
    """The config that a released run's command gives today."""
    first, *flags, _ = HALF_DONE[name]["arguments"]
    overrides = dict(flag.removeprefix("--config.").split("=") for flag in flags)
    return recipe(first.removeprefix("--config="), overrides, HALF_DONE[name]["task"])


def test_the_recipes_checksums_are_current():
    assert configs.checksums(CONFIGS) == configs.CHECKSUMS
    assert {file.stem for file in CONFIGS.glob("[!_]*.py")} == configs.CHECKSUMS.keys()


@pytest.mark.parametrize(
    ("then", "now", "kept"),
    [
        ({}, {}, {RATE: 3e-4}),
        ({"seed": 1}, {"train.steps": 9}, {RATE: 3e-4}),
        ({}, {RATE: 0.5}, {}),  # The user asks for the new default.
        ({}, {RATE: 0.7}, {}),
        ({RATE: 0.7}, {}, {}),  # The user withdraws a choice.
        ({RATE: 3e-4}, {}, {}),
    ],
)
def test_a_default_is_kept_and_a_choice_never(then, now, kept):
    config = in_a_later_release(recipe("custom", now), {RATE: 0.5, "train.log_every": 3})
    assert resuming.kept_defaults(record_of(recipe("custom", then)), config) == kept


def test_an_assignment_in_python_is_a_choice():
    from owtal_jax.configs import custom

    for make in (custom.get_config, owtal_jax.default_config):
        record, config = record_of(make()), in_a_later_release(make(), {RATE: 0.5})
        assert list(resuming.kept_defaults(record, config)) == [RATE]
        config.co2net.learning_rate = 0.5
        assert resuming.kept_defaults(record, config) == {}


def test_a_kept_default_is_still_kept_the_next_time():
    config = in_a_later_release(recipe("custom"), {RATE: 0.5})
    resumed = resuming.with_defaults(config, {RATE: 3e-4})
    assert resuming.kept_defaults(record_of(resumed), config) == {RATE: 3e-4}


def test_a_number_that_depends_on_the_method_follows_it_in_the_copy():
    config = recipe("custom_grounding", task="grounding_jax")
    assert resuming.with_defaults(config, {"method": "denet"}).train.steps == 2400
    assert config.train.steps is None


@pytest.mark.parametrize("other", ["thumos:split1", "activitynet", "custom"])
def test_another_recipe_or_variant_is_a_choice(other):
    assert resuming.kept_defaults(record_of(recipe("thumos")), recipe(other)) == {}


def test_an_edit_to_a_shipped_recipe_is_a_choice(tmp_path):
    path = shutil.copytree(CONFIGS, tmp_path / "configs") / "custom.py"
    record = record_of(Recipe(str(path)).config("owtal_jax"))
    assert list(record["overrides"]) == ["custom"]
    path.write_text(path.read_text().replace("rate = 3e-4", "rate = 0.5"))
    edited = Recipe(str(path)).config("owtal_jax")
    assert edited.co2net.learning_rate == 0.5
    assert resuming.kept_defaults(record, edited) == {}


def test_a_run_does_without_what_its_recipe_has_gained():
    config = recipe("custom_grounding", task="grounding_jax")
    record = record_of(config)
    del record["config"]["denet.cover"]
    assert resuming.kept_defaults(record, config) == {"denet.cover": False}


@pytest.mark.parametrize("name", HALF_DONE)
def test_a_released_run_keeps_its_settings_whichever_defaults_change(name):
    config, stored = asked_by(name), files.read_json(RELEASED / name / "config.json")["config"]
    changed = {key: "new" for key in stored if key != "task" and not key.startswith("runtime.")}
    config = in_a_later_release(config, changed)
    kept = resuming.kept_defaults(guards.run_record(RELEASED / name), config)
    resumed = flatten(resuming.with_defaults(config, kept))
    assert {key for key in stored if resumed[key] != stored[key]} == {
        *("data.how_to_obtain", "train.checkpoint_every"),
        *("train.keep_checkpoints", "train.log_every"),
    }


def test_a_run_that_named_only_the_snippet_backbone_keeps_its_method(tmp_path):
    record = files.read_json(RELEASED / "stopped-a5494ef/exemplar/config.json")
    record["config"]["backbone"], record["identity"]["method"] = "snippet", "cell_segment"
    files.write_json(tmp_path / "config.json", record)
    config = recipe("custom", {"backbone": "snippet"})
    assert resuming.kept_defaults(guards.run_record(tmp_path), config)["method"] == "cell_segment"


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        ("stopped-390832d/cell", RATE, 3e-4, "learning_rate was 0.001 and is 0.0003"),
        ("stopped-390832d/cell", "data.with_change", False, "the feature streams differ"),
        ("stopped-390832d/cell_segment", "method", "exemplar", "method was 'cell_segment'"),
        ("stopped-390832d/denet", "denet.cover", True, "cover was False and is True"),
        ("stopped-a5494ef/exemplar", "data.supervision", "tags", "the training labels differ"),
    ],
)
def test_a_choice_that_changes_a_released_run_is_refused(
    name, key, value, message, tmp_path, monkeypatch
):
    run, finished = enter_half_done(name, tmp_path, monkeypatch)
    config = asked_by(name)
    config.update_from_flattened_dict({key: value})
    before = files.read_json(f"{run}/config.json")
    with pytest.raises(InputError, match=message):
        PACKAGES[finished["task"]].train_and_evaluate(config, run)
    assert files.read_json(f"{run}/config.json") == before


def test_a_stored_entry_that_the_run_lacks_is_a_difference():
    with pytest.raises(InputError, match="it has labels"):
        resuming.check_same(epath.Path("run"), {"labels": "ab"}, {"training_labels": "ab"})


def test_a_table_counts_a_released_run_only_for_its_own_settings(tmp_path):
    record = files.read_json(RELEASED / (name := "stopped-390832d/cell") / "config.json")
    (tmp_path / "config.json").write_text(json.dumps(record | {"finished": True}))
    (tmp_path / "metrics.json").write_text("{}")

    def run(changes):
        config = asked_by(name)
        config.update_from_flattened_dict(changes)
        return PlannedRun("CELL", 0, config, tmp_path, None)

    assert run({}).is_finished()
    assert f"{RATE}=0.001" in run({}).notes()[0]
    for changes in ({RATE: 3e-4}, {"data.group_by": "site"}, {"train.steps": 1500}):
        assert not run(changes).is_finished()
