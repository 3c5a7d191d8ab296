"""The encoders against plain NumPy, which reads the same files under their own names."""

import json
import subprocess
import sys

import flax.linen as nn
import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy
import scipy.special

from owtal_jax.core.encoders import FAMILIES, batching, bicubic, pretrained
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.errors import InputError
from tests import videos
from tests.helpers import softmax

pytestmark = pytest.mark.usefixtures("exact_products")

PICTURES = np.random.default_rng(0).normal(size=(5, videos.SIDE, videos.SIDE, 3)).astype("f4")


class Plain:
    def __init__(self, folder, epsilon=1e-6):
        self.epsilon = epsilon
        self.w = safetensors.numpy.load_file(folder / "model.safetensors")

    def dense(self, name, x):
        return x @ self.w[f"{name}.weight"].T + self.w[f"{name}.bias"]

    def norm(self, name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + self.epsilon)
        return x * self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def patches(self, name, picture):
        kernel, corners = self.w[f"{name}.weight"], range(0, videos.SIDE, size := videos.PATCH)
        cut = [picture[y : y + size, x : x + size] for y in corners for x in corners]
        return np.einsum("nyxc,dcyx->nd", np.float64(cut), kernel) + self.w.get(f"{name}.bias", 0)

    def mlp(self, name, x, exact):
        x = self.dense(f"{name}.mlp.fc1", x)
        near = (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2
        return self.dense(f"{name}.mlp.fc2", x * (scipy.special.ndtr(x) if exact else near))

    def dinov2(self, picture):
        x = self.patches("embeddings.patch_embeddings.projection", picture)
        x = np.vstack([self.w["embeddings.cls_token"][0], x])
        x += self.w["embeddings.position_embeddings"][0]
        for at in (f"encoder.layer.{index}" for index in range(videos.LAYERS)):
            y, keys = self.norm(f"{at}.norm1", x), ("query", "key", "value")
            y = attend(*(self.dense(f"{at}.attention.attention.{key}", y) for key in keys))
            x += (
                self.dense(f"{at}.attention.output.dense", y) * self.w[f"{at}.layer_scale1.lambda1"]
            )
            y = self.mlp(at, self.norm(f"{at}.norm2", x), exact=True)
            x += y * self.w[f"{at}.layer_scale2.lambda1"]
        return self.norm("layernorm", x)[0]

    def siglip_layers(self, tower, x):
        x = x + self.w[f"{tower}.embeddings.position_embedding.weight"]
        for at in (f"{tower}.encoder.layers.{index}" for index in range(videos.LAYERS)):
            y = self.norm(f"{at}.layer_norm1", x)
            y = attend(*(self.dense(f"{at}.self_attn.{key}_proj", y) for key in "qkv"))
            x += self.dense(f"{at}.self_attn.out_proj", y)
            x += self.mlp(at, self.norm(f"{at}.layer_norm2", x), exact=False)
        return x

    def siglip(self, picture):
        x = self.patches("vision_model.embeddings.patch_embedding", picture)
        x = self.norm("vision_model.post_layernorm", self.siglip_layers("vision_model", x))
        at = "vision_model.head"
        x = np.vstack([self.w[f"{at}.probe"][0], x])
        x = x @ self.w[f"{at}.attention.in_proj_weight"].T + self.w[f"{at}.attention.in_proj_bias"]
        query, key, value = np.split(x, 3, axis=1)
        x = self.dense(f"{at}.attention.out_proj", attend(query[:1], key[1:], value[1:]))
        return (x + self.mlp(at, self.norm(f"{at}.layernorm", x), exact=False))[0]

    def sentence(self, ids):
        x = self.siglip_layers(
            "text_model", self.w["text_model.embeddings.token_embedding.weight"][ids]
        )
        return self.dense("text_model.head", self.norm("text_model.final_layer_norm", x))[-1]

    def attention(self, name, x, mask=0):
        y = attend(*(self.dense(f"{name}.{key}_proj", x) for key in "qkv"), mask=mask)
        return self.dense(f"{name}.out_proj", y)

    def clip_block(self, at, x, mask=0):
        x = x + self.attention(f"{at}.self_attn", self.norm(f"{at}.layer_norm1", x), mask)
        y = self.dense(f"{at}.mlp.fc1", self.norm(f"{at}.layer_norm2", x))
        return x + self.dense(f"{at}.mlp.fc2", y * scipy.special.expit(1.702 * y))

    def xclip(self, clip):
        at = "vision_model.embeddings"
        first, positions = (
            self.w[f"{at}.class_embedding"],
            self.w[f"{at}.position_embedding.weight"],
        )
        frames = [np.vstack([first, self.patches(f"{at}.patch_embedding", each)]) for each in clip]
        frames = self.norm("vision_model.pre_layernorm", np.array(frames) + positions)
        for at in (f"vision_model.encoder.layers.{index}" for index in range(videos.LAYERS)):
            sent = self.dense(f"{at}.message_fc", frames[:, 0])
            sent += self.attention(f"{at}.message_attn", self.norm(f"{at}.message_ln", sent))
            frames = np.concatenate([frames, sent[:, None]], axis=1)
            frames = np.array([self.clip_block(at, frame)[:-1] for frame in frames])
        pooled = self.norm("vision_model.post_layernorm", frames[:, 0])
        return pooled @ self.w["visual_projection.weight"].T

    def xclip_sentence(self, ids):
        """Unpadded, as no token sees a later one."""
        x = self.w["text_model.embeddings.token_embedding.weight"][ids]
        x = x + self.w["text_model.embeddings.position_embedding.weight"][: len(ids)]
        for index in range(videos.LAYERS):
            later = np.triu(np.full((len(ids), len(ids)), -np.inf), 1)
            x = self.clip_block(f"text_model.encoder.layers.{index}", x, later)
        return self.norm("text_model.final_layer_norm", x[-1]) @ self.w["text_projection.weight"].T


def attend(*projections, mask=0):
    heads = zip(*(np.split(x, videos.HEADS, axis=1) for x in projections), strict=True)
    return np.hstack([softmax(q @ k.T / np.sqrt(q.shape[1]) + mask) @ v for q, k, v in heads])


@pytest.mark.parametrize("family", ["dinov2", "siglip"])
def test_pictures_match_plain_numpy(tmp_path, family):
    folder = videos.tiny_encoder(tmp_path, family)
    ours = batching.frames(pretrained.find(str(folder)), exact=True)(list(PICTURES[:, None]))[:, 0]
    plain = getattr(Plain(folder), family)
    np.testing.assert_allclose(ours, [plain(picture) for picture in PICTURES], atol=2e-5)


def test_clips_match_plain_numpy_exactly_and_in_bfloat16_nearly(tmp_path, monkeypatch):
    encoder = pretrained.find(str(videos.tiny_encoder(tmp_path, "xclip")))
    clips = PICTURES[np.random.default_rng(0).integers(len(PICTURES), size=(3, videos.FRAMES))]
    plain = np.array([Plain(tmp_path, 1e-5).xclip(clip) for clip in clips])
    np.testing.assert_allclose(batching.frames(encoder, exact=True)(clips), plain, atol=2e-5)
    monkeypatch.setattr(pretrained, "cpu_has_bfloat16", lambda: True)
    errors = np.linalg.norm(batching.frames(encoder)(clips) - plain, axis=-1)
    assert 1e-4 < (errors / np.linalg.norm(plain, axis=-1)).max() < 0.04  # A cosine of 0.999.


def test_xclip_reads_a_sentence_at_its_end(tmp_path):
    encoder = pretrained.find(str(videos.tiny_encoder(tmp_path, "xclip")))
    ours = batching.TextTower(encoder)(["a red square", "blue " * 20])
    plain = map(Plain(tmp_path, 1e-5).xclip_sentence, [[3, 4, 7, 9], [6] * 7 + [9]])
    np.testing.assert_allclose(ours, list(plain), atol=2e-5)


@pytest.mark.parametrize(("family", "pad"), [("siglip", 1), ("siglip2", 0)])
def test_sentences_are_padded_or_cut_and_match_plain_numpy(tmp_path, family, pad):
    folder = videos.tiny_encoder(tmp_path, family)
    ours = batching.TextTower(pretrained.find(str(folder)))(["a RED square", "blue " * 20])
    ids = [[3, 4, 7, 1, pad, pad, pad, pad], [6] * 7 + [1]]
    np.testing.assert_allclose(ours, [Plain(folder).sentence(row) for row in ids], atol=2e-5)


@pytest.mark.parametrize(("family", "method"), [("dinov2", "cubic"), ("xclip", "linear")])
def test_the_whole_frame_is_squeezed_as_jax_does(tmp_path, family, method):
    picture = np.random.default_rng(0).integers(60, 200, (75, 150, 3), np.uint8)
    encoder = pretrained.find(str(videos.tiny_encoder(tmp_path, family)))
    ours = encoder.squeezed(picture) / 255
    squeezed = jax.image.resize(picture / 255, (32, 32, 3), method)
    np.testing.assert_allclose(ours, squeezed, atol=1.1 / 255)


def test_bytes_are_normalised_on_the_device(tmp_path):
    folder = videos.tiny_encoder(tmp_path)
    picture = np.random.default_rng(0).integers(0, 256, (videos.SIDE, videos.SIDE, 3), np.uint8)
    ours = batching.frames(pretrained.find(str(folder)), exact=True)([picture[None]])[0, 0]
    plain = Plain(folder).dinov2((picture / 255 - [0.5, 0.4, 0.3]) / [0.2, 0.25, 0.3])
    np.testing.assert_allclose(ours, plain, atol=2e-5)


def test_in_version_1_siglip_squeezes_and_dinov2_takes_the_middle(tmp_path):
    picture = np.random.default_rng(0).integers(60, 200, (75, 150, 3), np.uint8)
    for family, width, left in (("siglip", 32, 0), ("dinov2", 64, 16)):
        encoder = pretrained.find(str(videos.tiny_encoder(tmp_path / family, family)))
        ours = bicubic.prepare_middle(encoder, picture, 1.0) * [0.2, 0.25, 0.3] + [0.5, 0.4, 0.3]
        scaled = jax.image.resize(picture / 255, (32, width, 3), "cubic")
        np.testing.assert_allclose(ours, scaled[:, left : left + 32], atol=1.1 / 255)


def test_a_tall_frame_is_scaled_width_first_as_extractor_version_1_requires(tmp_path):
    # Black and white overshoot and are clipped after each pass, so the order shows.
    picture = 255 * np.random.default_rng(0).integers(0, 2, (160, 40, 3), np.uint8)
    narrow = jax.image.resize(picture / 255, (160, 32, 3), "cubic").clip(0, 1)
    scaled = jax.image.resize(narrow, (128, 32, 3), "cubic").clip(0, 1)
    encoder = pretrained.find(str(videos.tiny_encoder(tmp_path)))
    ours = bicubic.prepare_middle(encoder, picture, 1.0) * [0.2, 0.25, 0.3] + [0.5, 0.4, 0.3]
    np.testing.assert_allclose(ours, scaled[48:80], atol=1.3 / 255)


def test_positions_are_interpolated_as_pytorch_does():
    # Halfway between two samples, Keys' kernel with a = −3/4 weighs (−3, 19, 19, −3) / 32.
    grid = np.array([0.0, 32, 0, 64]).reshape(1, 4, 1)
    np.testing.assert_allclose(bicubic.resize_grid(grid, 1, 2).ravel(), [19, -3 + 38 - 6])


def test_positions_match_the_kernel_that_jax_has_from_pytorch():
    if not hasattr(jax.image.ResizeMethod, "CUBIC_PYTORCH"):
        pytest.skip("this JAX has no such kernel")
    grid = np.random.default_rng(0).normal(size=(37, 37, 2)).astype("f4")
    theirs = jax.image.resize(grid, (16, 12, 2), "cubic-pytorch", antialias=False)
    np.testing.assert_allclose(bicubic.resize_grid(grid, 16, 12), theirs, atol=2e-5)


def test_a_frame_two_pixels_high_is_not_scaled_whole(tmp_path):
    encoder = pretrained.find(str(videos.tiny_encoder(tmp_path)))
    picture = np.zeros((2, 2_000_000, 3), np.uint8)  # Scaled whole, it would take 4 GB.
    picture[:, 999_990:1_000_010] = 255
    ours = bicubic.prepare_middle(encoder, picture, 1.0) * [0.2, 0.25, 0.3] + [0.5, 0.4, 0.3]
    np.testing.assert_allclose(ours, 1, atol=1e-6)


class Brightness(nn.Module):
    def __call__(self, frames):
        """Each frame fills its own channel, so that a row's mean shows all three."""
        return 3 * frames.mean(axis=(2, 3, 4))[..., None] * np.eye(3)


class ThreeFrames(pretrained.Encoder):
    frames_per_clip, input_size, width, operations_per_frame = 3, (4, 4), 3, 0

    def frames_per_snippet(self, steps):
        return 3

    def frame_network(self, weights):
        return Brightness(), {}


def test_a_new_family_is_one_class_and_one_line(tmp_path, monkeypatch):
    monkeypatch.setitem(FAMILIES, "three", f"{__name__}:ThreeFrames")
    folder = videos.tiny_encoder(tmp_path / "encoder")
    (folder / "config.json").write_text('{"model_type": "three"}')
    colours = {"image_mean": [0] * 3, "image_std": [1 / 255] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(colours))
    clock = videos.write_video(
        tmp_path / "a.mp4", lambda s: np.full((32, 32, 3), 100 * s, np.uint8), seconds=2, fps=8
    )
    appearance, *_ = videos.extract(clock, Extractor.of(str(folder), 1.0))
    times = np.array([[0], [1]]) + np.array([1, 4, 7]) / 8
    np.testing.assert_allclose(appearance, 100 * times, atol=3)
    with pytest.raises(InputError, match="cannot read sentences"):
        batching.TextTower(pretrained.find(str(folder)))


def test_the_table_and_the_extractor_import_neither_jax_nor_pyav():
    code = "import sys, owtal_jax.core.encoders.extractor; print({'jax', 'av'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_wrong_encoder_is_named(tmp_path):
    with pytest.raises(InputError, match="neither a folder nor a name"):
        pretrained.find(str(tmp_path / "moved"))
    (tmp_path / "config.json").write_text('{"model_type": "resnet"}')
    with pytest.raises(InputError, match="its type is 'resnet'"):
        pretrained.find(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "dinov2", "use_swiglu_ffn": true}')
    with pytest.raises(InputError, match="not an encoder that can be run"):
        pretrained.find(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "siglip2"}')  # As NaFlex has.
    with pytest.raises(InputError, match=f"{tmp_path.name} is not .*its type is 'siglip2'"):
        pretrained.find(str(tmp_path))
    folder = videos.tiny_encoder(tmp_path / "relu")
    (folder / "config.json").write_text(
        '{"model_type": "xclip", "text_config": {"hidden_act": "relu"}}'
    )
    with pytest.raises(InputError, match="its activation is 'relu'"):
        pretrained.find(str(folder))
    folder = videos.tiny_encoder(tmp_path / "cut")
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:5000])
    with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
        batching.frames(pretrained.find(str(folder)))


def test_the_real_dinov2_knows_a_shape_wherever_it_is():
    name, revision = pretrained.DINOV2, pretrained.REVISIONS[pretrained.DINOV2]
    if not huggingface_hub.try_to_load_from_cache(name, "model.safetensors", revision=revision):
        pytest.skip(f"{pretrained.DINOV2} is not on this machine, and tests download nothing")
    encoder = pretrained.find(pretrained.DINOV2)
    y, x = np.abs(np.mgrid[-64:64, -64:64])
    shapes = [np.hypot(x, y) < 30, (np.minimum(x, y) < 6) & (np.maximum(x, y) < 36)]
    masks = [np.roll(shape, shift, (0, 1)) for shape in shapes for shift in (-12, 12)]
    pictures = [np.uint8(np.dstack([mask * 255] * 3)) for mask in masks]
    rows = batching.frames(encoder)([encoder.squeezed(p)[None] for p in pictures])[:, 0]
    assert rows.shape == (4, 384)
    assert np.argmax(np.corrcoef(rows) - np.eye(4), axis=1).tolist() == [1, 0, 3, 2]
