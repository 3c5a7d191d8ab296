"""Our additions to DeNet's training: crops, a schedule, model selection and calibration."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import optax
from jaxtyping import Array, Float

from grounding_jax.grounding.models.base import Sampled
from grounding_jax.grounding.models.denet.extensions import cover
from grounding_jax.grounding.models.denet.extensions.network import ExtendedDeNet, every_nth
from grounding_jax.grounding.models.denet.layers import Regression
from grounding_jax.grounding.models.denet.method import DeNetMethod, DeNetOptions
from grounding_jax.grounding.types import Answer
from owtal_jax.core.config.settings import setting
from owtal_jax.core.intervals import iou
from owtal_jax.core.layers.batch import Batch, Variables

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ExtendedOptions(DeNetOptions):
    """DeNet, which trains for 100 epochs of 32 queries by default, and our additions to it.

    Attributes:
        cover: Ours: answers 2-5 cover the training moments, weighted by DeNet's outputs.
        crop: Ours: training cuts a random share, up to this, off each side of the moment.
        whole_every: Ours: every n-th query is not cropped. Choose a divisor of `multi_stride`.
        multi_stride: Ours: the costly multi-output branch trains on every n-th query of a batch.
        cosine_decay: Ours: decays the learning rate, so `train.steps` cannot be raised later.
        change: Ours: the video encoder reads `denet_span`'s content and change, weighted alike.
        feature_dropout: Ours: the share of a video's channels that training zeroes.
        word_dropout: Ours: the share of a sentence's word vectors that training zeroes.
        anchor: Ours: K-means fixes one centroid at the single prediction.
        judge_all: Ours: validates on the first and the closest answer equally, from 20 samples.
        video_blind: A control that sees only the sentence and the video's length.
    """

    cover: bool = False
    crop: float = setting(0.0, at_least=0, below=1)
    whole_every: int | None = setting(None, at_least=1)
    multi_stride: int = setting(1, at_least=1)
    cosine_decay: bool = False
    change: bool = False
    feature_dropout: float = setting(0.0, at_least=0, below=1)
    word_dropout: float = setting(0.0, at_least=0, below=1)
    anchor: bool = False
    judge_all: bool = False
    video_blind: bool = False


class ExtendedMethod(DeNetMethod):
    Options = ExtendedOptions
    Module = ExtendedDeNet
    options: ExtendedOptions

    def optimizer(self, steps: int) -> optax.GradientTransformation:
        if not self.options.cosine_decay:
            return super().optimizer(steps)
        rate = self.options.learning_rate
        return optax.adam(optax.warmup_cosine_decay_schedule(0, rate, steps // 20, steps))

    @property
    def follows_schedule(self) -> bool:
        return self.options.cosine_decay

    def example(
        self, snippets: int, moment: Float[np.ndarray, " 2"], rng: np.random.Generator, index: int
    ) -> Sampled:
        """A random crop. It moves and lengthens the moment, which is why some are left whole."""
        if self.options.whole_every and index % self.options.whole_every == 0:
            return super().example(snippets, moment, rng, index)
        offset, cuts = rng.random(), self.options.crop * rng.random(2)
        first = int(cuts[0] * moment[0] * snippets)
        kept = snippets - first - int(cuts[1] * (1 - moment[1]) * snippets)
        return first + self.view(kept, offset), np.clip((moment * snippets - first) / kept, 0, 1)

    def _multi_loss(self, samples: Regression, batch: Batch) -> Float[Array, ""]:
        batch, mask = every_nth(self.options.multi_stride, batch, batch.example_mask, batch.axis)
        return super()._multi_loss(samples, batch.replace(example_mask=mask))

    def validate(
        self, outputs: Sequence[Any], moments: Float[np.ndarray, "N 2"], snippets: Sequence[int]
    ) -> tuple[float, Variables]:
        if not self.options.judge_all:
            return super().validate(outputs, moments, snippets)
        answers = np.array([answer.ranked for answer in map(self.decode, outputs, snippets)])
        overlaps = iou(answers[..., :2], moments[:, None])
        return (overlaps[:, 0] + overlaps.max(axis=1)).mean() / 2, {}

    def calibrate(
        self,
        variables: Variables,
        trained_on: Float[np.ndarray, "M 2"],
        held_out: Float[np.ndarray, "N 2"],
        ask: Callable[[Variables], Sequence[Any]],
    ) -> Variables:
        """With `cover`, the state gains training moments, and the blend weights under "trust"."""
        if not self.options.cover:
            return variables
        moments = cover.subsample(trained_on)

        def with_cover(blend: np.ndarray) -> Variables:
            state = variables["state"] | {"cover": {"moments": moments, "trust": blend}}
            return variables | {"state": state}

        unfitted = with_cover(cover.DEFAULT_BLEND)
        if not len(held_out):
            return unfitted
        found = ask(unfitted)  # Shaped as the result, so that testing need not compile again.
        single, centroids = (np.array([one[k] for one in found]) for k in ("single", "centroids"))
        blend = cover.fit_blend(single, centroids, moments, held_out)
        logger.info("Blend weights: %.2f for the single output, %.2f for the centroids", *blend)
        return with_cover(blend)

    def decode(self, outputs: Mapping[str, np.ndarray], snippets: int) -> Answer:
        answer = super().decode(outputs, snippets)
        return Answer(outputs.get("ranked", answer.ranked).astype(np.float64), answer.centroids)
