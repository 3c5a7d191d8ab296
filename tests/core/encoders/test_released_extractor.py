"""A model and features as extractor version 1 was released. The sample must never be regenerated.

Its folder `facebook/dinov2-small` is a tiny encoder, which is found before the Hub's of that name.
"""

import dataclasses
import json
import pathlib
import shutil

import numpy as np
import pytest

import owtal_jax
from owtal_jax.core.config.options import DataOptions
from owtal_jax.core.features.corpus import open_corpora
from owtal_jax.core.features.formats import extracted
from owtal_jax.core.storage.guards import run_record
from tests.helpers import command
from tests.test_released import RELEASED

pytestmark = pytest.mark.usefixtures("exact_products")


@pytest.fixture(autouse=True)
def sample(tmp_path, monkeypatch):
    released = pathlib.Path(__file__).parents[2] / "released/video1"
    monkeypatch.chdir(shutil.copytree(released, tmp_path / "sample"))


def assert_released(rows):
    """To the last place of float16, as processors round differently."""
    with np.load("features/v0.npz") as stored:
        wanted = np.hstack([stored["appearance"], stored["motion"]])
    np.testing.assert_allclose(rows, wanted, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("video", ["v0.mp4", "features/v0.npz"])
def test_the_model_predicts_what_it_did(video):
    found = owtal_jax.Localizer.load("model").predict(video, all=True)[:5]
    wanted = json.loads(pathlib.Path("predicted.json").read_text())
    for one, other in zip(map(dataclasses.asdict, found), wanted, strict=True):
        assert {key: one[key] for key in other} == pytest.approx(other, abs=1e-3)


def test_a_run_begun_then_keeps_its_encoder():
    kept = run_record(RELEASED / "stopped-390832d/cell")["config"]
    data = DataOptions(features=("v0.mp4",), extractor_version=kept["data.extractor_version"])
    assert_released(open_corpora(data, ["v0"], [], None, use_shards=False)[0].read(0))


def test_test_videos_are_extracted_as_the_training_features_were():
    shutil.copy("v0.mp4", "copy.mp4")
    data = DataOptions(features=("features",), test_features=("copy.mp4",))
    assert_released(open_corpora(data, ["v0"], ["copy"], None, use_shards=False)[1].read(0))


def test_extract_goes_on_as_its_folder_began():
    shutil.copy("v0.mp4", "copy.mp4")
    command("owtal_jax.extract", "copy.mp4", "--output=features")
    old, new = (extracted.read_record(pathlib.Path(f"features/{n}.npz")) for n in ("v0", "copy"))
    assert new.extractor == old.extractor
    with np.load("features/copy.npz") as made:
        assert_released(np.hstack([made["appearance"], made["motion"]]))
