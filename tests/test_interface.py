"""The public names that the manual shows."""

import json
import pathlib
import subprocess
import sys

import numpy as np
import pytest

import grounding_jax
import owtal_jax
from grounding_jax.grounding.reporting import outputs as grounding_outputs
from owtal_jax import InputError
from owtal_jax.core.config.recipes import Recipe
from owtal_jax.localization.config import Settings
from owtal_jax.localization.reporting import outputs

RELEASED = pathlib.Path(__file__).with_name("released")
VIDEO = RELEASED / "format1/features/v0.npy"


def test_released_names_of_models_and_formats():
    methods = [
        "cell",
        "cell_released",
        "cell_segment",
        "trivial",
        "softmax",
        "openmax",
        "arpl",
        "edl",
    ]
    choices = [("method", name) for name in methods]
    for key, name in choices + [("backbone", name) for name in ("co2net", "asmloc")]:
        config = Recipe("custom", overrides={key: name}).config("owtal_jax")
        assert getattr(Settings.of(config), key)[0] == name
    shared = {".csv", ".vtt", ".html", ".labelstudio.json"}
    assert shared | {".json"} <= outputs.WRITERS.keys()
    assert shared | {".jsonl"} <= grounding_outputs.WRITERS.keys()


def test_evaluate_is_a_light_function_even_once_its_command_is_imported():
    script = (
        "import json, sys, owtal_jax.evaluate, grounding_jax.evaluate\n"
        "print(json.dumps([\n"
        "    owtal_jax.evaluate('cell_segment/predictions.json', 'actions.json'),\n"
        "    grounding_jax.evaluate('denet_span/predictions.jsonl', 'queries.jsonl', 'test'),\n"
        "]))\n"
        "assert not {'jax', 'tensorflow'} & sys.modules.keys()"
    )
    folder = RELEASED / "format1"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder)
    runs = ("cell_segment", "denet_span")
    assert json.loads(printed) == [
        json.loads((folder / r / "metrics.json").read_text()) for r in runs
    ]


def test_a_localizer_encodes_once_and_is_asked_many_times(monkeypatch):
    localizer = owtal_jax.Localizer.load(RELEASED / "format1/asmloc")
    questions = [{}, {"all": True}, {"labels": localizer.classes[:1]}]
    wanted = [localizer.predict(VIDEO, stride_s=2.0, **question) for question in questions]
    video = localizer.encode(np.load(VIDEO), stride_s=2.0)
    monkeypatch.delattr("owtal_jax.core.runtime.inference.Inference.__call__")
    assert all(wanted)
    assert [localizer.predict(video, **question) for question in questions] == wanted
    with pytest.raises(InputError, match="to `encode`"):
        localizer.predict(video, duration_s=3.0)
    with pytest.raises(InputError, match="Another model"):
        owtal_jax.Localizer.load(RELEASED / "format1/cell").predict(video)


def test_a_grounder_encodes_once_and_is_asked_many_times(monkeypatch):
    grounder = grounding_jax.Grounder.load(RELEASED / "format1/denet_span")
    queries = ["someone waves", "a person jumps"]
    wanted, video = grounder.predict(VIDEO, queries), grounder.encode(VIDEO)
    monkeypatch.delattr("grounding_jax.grounding.model.Answerer.encode")
    assert [grounder.predict(video, query) for query in queries] == wanted
    with pytest.raises(InputError, match="Another model"):
        grounding_jax.Grounder.load(RELEASED / "format1/denet").predict(video, "waves")


def test_a_video_that_the_other_task_encoded_is_refused():
    video = owtal_jax.Localizer.load(RELEASED / "format1/cell").encode(VIDEO)
    with pytest.raises(InputError):
        grounding_jax.Grounder.load(RELEASED / "format1/denet").predict(video, "waves")
