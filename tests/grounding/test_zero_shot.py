import itertools
import json

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from grounding_jax import Grounder
from grounding_jax.grounding.models import zero_shot
from owtal_jax.core.encoders import batching, pretrained
from owtal_jax.core.encoders.extractor import VERSIONS, Extractor
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.formats import video_files
from tests import videos
from tests.helpers import command


def test_a_long_plateau_outranks_a_short_one_and_a_dip_is_bridged():
    similarity = np.zeros(100)
    similarity[10:14] = similarity[50:70] = 1
    similarity[60:62] = 0
    assert zero_shot.moments(similarity).tolist() == [[50, 70], [10, 14]]
    assert zero_shot.moments(np.full(7, 0.1)).tolist() == [[0, 7]]


@given(st.lists(st.integers(-100, 100), min_size=1, max_size=30))
def test_moments_are_disjoint_and_the_first_is_the_best_of_all_spans(values):
    spans = zero_shot.moments(np.array(values) / 100)
    rows = [row for start, end in spans for row in range(start, end)]
    assert len(rows) == len(set(rows)) >= len(spans) >= 1
    padded = [values[0], *values, values[-1]]
    smooth = np.array([sum(padded[row : row + 3]) for row in range(len(values))])
    excess = smooth - (smooth.mean() + smooth.max()) / 2
    every = itertools.combinations(range(len(values) + 1), 2)
    best = max(excess[start:end].sum() for start, end in every)
    assert excess[slice(*spans[0])].sum() == pytest.approx(best)


def colour(time):
    return np.full((32, 32, 3), (250, 0, 0) if 3 <= time < 7 else (0, 0, 250), np.uint8)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A tiny SigLIP that takes every sentence to mean a red picture."""
    folder = videos.tiny_encoder(tmp_path_factory.mktemp("siglip"), "siglip")
    encoder = pretrained.find(str(folder))
    ((red,),) = batching.frames(encoder)([encoder.squeezed(colour(4))[None]])
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    weights["text_model.head.weight"] *= 0
    weights["text_model.head.bias"] = red
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return f"zero-shot:{folder}"


def test_python_interface(tmp_path, model):
    grounder, path = Grounder.load(model), videos.write_video(tmp_path / "a.mp4", colour, 19.5)
    (moment,) = grounder.predict(path, "red")
    assert (moment.start_s, moment.end_s) == (3, 7)
    assert moment.score == pytest.approx(1, abs=0.01)
    with pytest.raises(InputError, match="no words"):
        grounder.predict(path, " ?")
    with pytest.raises(InputError, match="cannot read sentences"):
        Grounder.load(f"zero-shot:{videos.tiny_encoder(tmp_path / 'dinov2')}")


@pytest.mark.parametrize("version", VERSIONS)
def test_features_of_every_extractor_version_are_read(tmp_path, model, version):
    extractor = Extractor.of(model.removeprefix("zero-shot:"), zero_shot.STRIDE_S, version)
    path = videos.write_video(tmp_path / "a.mp4", colour, 19.5)
    dict(video_files.extract_missing({tmp_path / "a.npz": path}, extractor))
    (moment,) = Grounder.load(model).predict(tmp_path / "a.npz", "red")
    assert (moment.start_s, moment.end_s) == (3, 7)


def test_the_command_names_bad_files_and_answers_for_the_rest(tmp_path, model):
    (tmp_path / "empty.mp4").touch()
    inputs = [tmp_path / "empty.mp4", videos.write_audio(tmp_path / "speech.m4a")]
    inputs.append(videos.write_video(tmp_path / "a.mp4", colour, 20))
    flags = (f"--model={model}", "--query=red", f"--output={tmp_path}/found.jsonl")
    _, err = command("grounding_jax.predict", *flags, *inputs, status=2)
    for words in ("not DeNet", "empty.mp4 cannot be read", "speech.m4a has no video stream"):
        assert words in err
    found = json.loads((tmp_path / "found.jsonl").read_text())
    assert (found["vid"], found["pred_relevant_windows"][0][:2]) == ("a", [3, 7])
