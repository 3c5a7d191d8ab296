"""An edited model.json is refused by name, unless it fits its schema and the arrays' shapes."""

import functools
import json
import operator
import shutil

import pytest

from grounding_jax.grounding.model import Model as Grounding
from owtal_jax.core.errors import InputError
from owtal_jax.localization.loading import load_saved
from tests.test_released import RELEASED

TAUGHT, CELL, SPAN = "taught2/taught", "format1/cell", "format1/denet_span"
REMOVED = object()


def load_edited(name, key, value, tmp_path):
    folder = shutil.copytree(RELEASED / name / "model", tmp_path / "model", dirs_exist_ok=True)
    stored = json.loads((folder / "model.json").read_text())
    load = load_saved if stored["task"] == "owtal_jax" else Grounding.load
    *sections, last = key.split(".")
    section = functools.reduce(operator.getitem, sections, stored)
    if value is REMOVED:
        del section[last]
    else:
        section[last] = value
    (folder / "model.json").write_text(json.dumps(stored))
    return load(folder)


def keys_of(stored, prefix=""):
    for key, value in stored.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from keys_of(value, f"{prefix}{key}.")


@pytest.mark.parametrize("name", [TAUGHT, SPAN])
def test_no_key_may_be_retyped_nor_a_needed_one_removed(name, tmp_path):
    for key in keys_of(json.loads((RELEASED / name / "model/model.json").read_text())):
        is_optional = ".options." in key or key in ("threshold", "features.extractor")
        for value in [[[1]], *[REMOVED] * (not is_optional)]:
            with pytest.raises(InputError, match=r"model\.json"):
                load_edited(name, key, value, tmp_path)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        (TAUGHT, "classes", ["jump"]),
        (TAUGHT, "classes", ["jump", "bow"]),
        (TAUGHT, "taught_classes", ["bow", "nod"]),
        (CELL, "format_version", 4),
        (TAUGHT, "networks", 1),
        (TAUGHT, "median_rows", 0),
        (TAUGHT, "features.with_change", False),
        (TAUGHT, "features.source_widths", []),
        (TAUGHT, "features.stride_s", -1),
        (TAUGHT, "backbone.options.width", REMOVED),
        (TAUGHT, "method.name", "cell_segment"),
        (TAUGHT, "files.calibration", "features-6a1580b28e99.safetensors"),
        (CELL, "classes", ["a", "b", "c"]),
        (CELL, "method.options.mep", False),
        (SPAN, "method.options.blocks", 2),
        (SPAN, "method.options.width", 8),
        (SPAN, "language.max_words", 0),
        (SPAN, "language.tagger", "other"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(name, key, value, tmp_path):
    with pytest.raises(InputError, match=r"model\.json"):
        load_edited(name, key, value, tmp_path)


def test_a_class_may_be_renamed_and_an_idle_edit_is_named(tmp_path, caplog):
    assert load_edited(TAUGHT, "classes", ["a", "b"], tmp_path).classes == ("a", "b", "bow")
    assert not caplog.text
    load_edited(TAUGHT, "threshold", 0.5, tmp_path)
    assert "threshold is only a record" in caplog.text


def test_an_edit_is_noticed_in_a_model_that_has_a_checksum(tmp_path):
    load_saved(RELEASED / TAUGHT).save(tmp_path)
    path = tmp_path / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"networks": 1}))
    with pytest.raises(InputError, match="networks is 1"):
        load_saved(tmp_path)
