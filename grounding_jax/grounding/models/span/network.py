"""Two experts, each a small ensemble: one reads a video's content, the other only its change.

Axis letters: M members of both experts, those of content first.
"""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from grounding_jax.grounding.models.change import content_and_change, shifted
from grounding_jax.grounding.models.encoders import SentenceEncoder, VideoEncoder
from grounding_jax.grounding.models.span.calibration import DEFAULT_BLEND, combine
from grounding_jax.grounding.models.span.losses import INSIDE_SHARE
from grounding_jax.grounding.models.span.scores import LENGTHS, Logits
from owtal_jax.core.config.settings import setting
from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.batch import Batch
from owtal_jax.core.layers.masked import Dense
from owtal_jax.core.layers.noise import Noise

_LIGHT_DROPOUT = 0.1
_POSITION_FREQUENCIES = np.pi * np.arange(1, 9)
# Radial basis functions, half an octave apart, keep the length logits smooth.
_OCTAVES = np.log2(np.arange(1, LENGTHS + 1))
_LENGTH_BASIS = np.exp(-2 * np.square(_OCTAVES - np.arange(0, _OCTAVES[-1] + 0.5, 0.5)[:, None]))


@dataclasses.dataclass(frozen=True)
class SpanOptions:
    """`denet_span`. By default it trains for 6 epochs of 16 queries, but 600 to 3,000 steps.

    Attributes:
        width: The hidden width.
        blocks: Dilated convolutions. Each doubles the receptive field.
        members: Networks in the ensemble of each of the two experts. Time grows in proportion.
        dropout: Of the features, the video encoder and the sentence.
        context_rows: The most snippets outside the moment that a training example has.
        learning_rate: Of Adam, with a cosine decay, so `train.steps` cannot be raised later.
        video_blind: A control that sees only the sentence and the video's length.
    """

    width: int = setting(48, at_least=2)
    blocks: int = setting(3, at_least=0, below=11)
    members: int = setting(3, at_least=1, below=1000)
    dropout: float = setting(0.25, at_least=0, below=1)
    context_rows: int = setting(160, at_least=1)
    learning_rate: float = setting(3e-3, above=0)
    video_blind: bool = False

    def __post_init__(self) -> None:
        if self.width % 2:
            raise InputError("span.width must be even.")


class Outputs(NamedTuple):
    """Each member's logits, and the video and sentence embeddings behind them."""

    logits: Logits
    video: Float[Array, "M B T D"]
    query: Float[Array, "M B D"]


def _dense(width: int, scale: float, name: str) -> Dense:
    init = nn.initializers.variance_scaling(2 * scale**2, "fan_in", "uniform")
    return Dense(width, kernel_init=init, name=name)


def _ensemble(module: type[nn.Module], in_axes: Any) -> Any:
    return nn.vmap(module, {"params": 0}, {"params": True}, in_axes=in_axes)


def _forks(noise: Noise, name: str, count: int) -> Noise:
    forks = (noise.fork(f"{name}{index}") for index in range(count))
    return jax.tree.map(lambda *keys: jnp.stack(keys), *forks)


class Member(nn.Module):
    """Fuses an encoded video with a sentence, and gives logits by dilated convolutions."""

    options: SpanOptions

    @nn.compact
    def __call__(
        self,
        video: Float[Array, "B T D"],
        change: Float[Array, "B T C"],
        batch: Batch,
        noise: Noise,
    ) -> Outputs:
        width, valid = self.options.width, batch.valid
        sentence = self._sentence(batch, noise).astype(video.dtype)
        query = _dense(width, 0.7, "query")(sentence)
        places = (jnp.arange(valid.shape[1]) + 0.5) / valid.sum(axis=1, keepdims=True)
        position = jnp.cos(places[..., None] * _POSITION_FREQUENCIES).astype(video.dtype)
        x = Dense(width, name="rows")(jnp.concatenate([video / 2, change, position], axis=-1))
        x += video * query[:, None] + _dense(width, 0.3, "bias")(sentence)[:, None]
        for index in range(self.options.blocks):
            y = nn.LayerNorm(dtype=x.dtype, name=f"norm{index}")(x)
            y, dilation = jnp.where(valid[..., None], y, 0), 2**index
            taps = jnp.concatenate([shifted(y, -dilation), y, shifted(y, dilation)], axis=-1)
            update = jax.nn.relu(Dense(width, name=f"block{index}")(taps))
            x += noise.dropout(update, _LIGHT_DROPOUT, f"block{index}")
        logits = _dense(3, 0.05, "logits")(nn.LayerNorm(name="norm")(x))
        start, end, inside = jnp.moveaxis(jnp.where(valid[..., None], logits, 0), -1, 0)
        length = self._length(sentence)
        return Outputs(Logits(start, end, INSIDE_SHARE * inside, length), video, query)

    def _sentence(self, batch: Batch, noise: Noise) -> Float[Array, "B D2"]:
        words, word_mask = batch.inputs["words"], batch.inputs["word_mask"]
        kept = noise.dropout(jnp.ones(word_mask.shape), _LIGHT_DROPOUT, "words") > 0
        encoder = SentenceEncoder(self.options.width, name="sentence")
        phrases = encoder(words * kept[..., None], batch.inputs["relation"], word_mask)
        sentence = nn.LayerNorm(name="sentence_norm")(phrases.joined())
        return noise.dropout(sentence, self.options.dropout, "sentence")

    def _length(self, sentence: Float[Array, "B D2"]) -> Float[Array, "B L"]:
        """The factors make the lengths of all moments quicker to learn than one sentence's."""
        shared = self.param("lengths", nn.initializers.zeros, (len(_LENGTH_BASIS),))
        own = Dense(len(_LENGTH_BASIS), False, nn.initializers.zeros, name="length")(sentence)
        return (5 * shared + 0.3 * own) @ _LENGTH_BASIS.astype(np.float32)


class ContentEncoder(nn.Module):
    options: SpanOptions

    @nn.compact
    def __call__(self, x: Float[Array, "B T F"], batch: Batch, noise: Noise) -> Array:
        width, dropout = self.options.width, self.options.dropout
        encoder = VideoEncoder(width, dropout, position=False, name="video")
        return encoder(noise.dropout(x, dropout, "features"), batch.valid, noise=noise) / 2


class SpanNetwork(nn.Module):
    options: SpanOptions

    def setup(self) -> None:
        self.content = _ensemble(ContentEncoder, (None, None, 0))(self.options)
        self.members = _ensemble(Member, (0, None, None, 0))(self.options)
        self.blend = self.variable("state", "trust", jnp.asarray, DEFAULT_BLEND)

    def __call__(self, batch: Batch, noise: Noise) -> Outputs:
        return self._members(batch, *self._encode(batch, noise), noise)

    def encode(self, batch: Batch) -> Float[Array, "B T D"]:
        """Every content member's encoding side by side, and then the change."""
        video, change = self._encode(batch, Noise())
        return jnp.concatenate([*video, change], axis=-1)

    def validation_outputs(self, batch: Batch) -> Logits:
        """Each expert's mean logits, on an axis after the batch's, for `fit_blend` to weigh."""
        width, count = self.options.width, self.options.members
        *video, change = jnp.split(batch.features, width * np.arange(1, count + 1), axis=-1)
        logits = self._members(batch, jnp.stack(video), change, Noise()).logits
        return Logits(*(jnp.stack([x[:count].mean(0), x[count:].mean(0)], 1) for x in logits))

    def answer(self, batch: Batch) -> dict[str, Array]:
        return combine(self.validation_outputs(batch), self.blend.value)._asdict()

    def _encode(self, batch: Batch, noise: Noise) -> tuple[Array, Array]:
        features = jnp.zeros_like(batch.features) if self.options.video_blind else batch.features
        content, change = content_and_change(features, batch.valid)
        return self.content(content, batch, _forks(noise, "content", self.options.members)), change

    def _members(self, batch: Batch, video: Array, change: Array, noise: Noise) -> Outputs:
        video = jnp.concatenate([video, jnp.zeros_like(video)])
        return self.members(video, change, batch, _forks(noise, "member", len(video)))
