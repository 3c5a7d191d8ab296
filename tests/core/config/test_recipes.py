import pathlib
import re

import pytest

import grounding_jax
import owtal_jax
from owtal_jax import InputError
from owtal_jax.core.config.recipes import Recipe
from owtal_jax.core.config.settings import flatten
from owtal_jax.localization.config import Settings
from tests.helpers import recipe


def test_overrides_are_typed_and_lists_take_commas():
    overrides = {
        "train.steps": "1e3",
        "data.stride_s": None,
        "data.unknown": "High jump, Diving",
        "data.skip_missing": "TRUE",
        "evaluation.tiou": "(0.3, 0.5)",
        "cell.radii": 2,
    }
    settings = Settings.of(recipe("thumos:split1", overrides))
    assert settings.train.steps == 1000
    assert settings.data.stride_s is None
    assert settings.data.unknown == ("High jump", "Diving")
    assert settings.data.skip_missing is True
    assert settings.evaluation.tiou == (0.3, 0.5)
    assert settings.method[1].radii == (2,)


def test_a_real_path_keeps_its_commas(tmp_path):
    (folder := tmp_path / "a, b").mkdir()
    assert Settings.of(recipe("custom", {"data.features": folder})).data.features == (str(folder),)


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("thumso", {}, "Did you mean 'thumos'"),
        ("thumos:split3", {}, "no variant 'split3'"),
        ("custom:small", {}, "get_config"),
        ("custom", {"train.stpes": 5}, "Did you mean 'train.steps'"),
        ("custom", {"train.steps": 1.5}, "whole number"),
        ("custom", {"train.steps": 0}, "at least 1"),
        ("custom", {"seed": -1}, "at least 0"),
        ("custom", {"seed": None}, "whole number"),
        ("custom", {"data.stride_s": "nan"}, "a number"),
        ("custom", {"method": "cel"}, "Did you mean 'cell'"),
        ("custom", {"evaluation.protocol": "snippets"}, "Did you mean 'snippet'"),
    ],
)
def test_mistakes_are_named(name, overrides, message):
    with pytest.raises(InputError, match=message):
        Settings.of(recipe(name, overrides))


def test_the_default_workdir_follows_what_affects_the_result():
    def workdir(overrides):
        return Recipe.parse("configs/thumos.py:split1", overrides).default_workdir()

    assert workdir({}) == workdir({"train.checkpoint_every": "5"}) == "runs/thumos-split1"
    assert workdir({"seed": "1", "method": "cell"}) == workdir({"method": "cell", "seed": "1"})
    assert workdir({"seed": "1"}) not in (workdir({}), workdir({"seed": "2"}))


@pytest.mark.parametrize("package", [owtal_jax, grounding_jax])
def test_every_setting_is_documented(package):
    page = (pathlib.Path(__file__).parents[3] / "docs/settings.md").read_text()
    assert set(flatten(package.default_config())) - set(re.findall(r"`([\w.]+)`", page)) == set()
