"""The papers' backbones under the custom recipe, on generated videos of one stream."""

import json

import numpy as np
import pytest

from owtal_jax import train_and_evaluate
from owtal_jax.core.storage.saved_model import SavedModel
from tests.helpers import recipe

GENERATED = {"data.generated": True, "data.unknown": "climb,dance", "method": "softmax"}


def train(folder, overrides):
    return train_and_evaluate(recipe("custom", GENERATED | overrides), folder)


@pytest.mark.slow
def test_asmloc_learns_with_refinement(tmp_path):
    metrics = train(tmp_path, {"backbone": "asmloc", "train.steps": 600})
    assert metrics["known_mAP"]["0.5"] > 70
    assert metrics["unknown_AP"]["0.5"] > 50
    refined = SavedModel.load(tmp_path / "model", "owtal_jax").arrays["network1"]
    for name in ("intra_norm", "inter_norm"):  # These start at 0, which shuts the modules off.
        assert np.abs(refined["params"]["backbone"][name]["scale"]).max() > 0.01


@pytest.mark.slow
def test_co2net_learns_from_one_stream(tmp_path):
    metrics = train(tmp_path, {"train.steps": 400})
    assert metrics["known_mAP"]["0.5"] > 70
    assert not json.loads((tmp_path / "model/model.json").read_text())["features"]["with_change"]
