"""DeNet as a grounding method, with settings for every variant of the paper's ablations."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from grounding_jax.grounding.models.base import Method
from grounding_jax.grounding.models.change import content_and_change
from grounding_jax.grounding.models.denet import cover, losses
from grounding_jax.grounding.models.denet.encoders import Phrases
from grounding_jax.grounding.models.denet.network import DeNet, DeNetOutput, every_nth
from grounding_jax.grounding.types import Answer
from owtal_jax.core.config.settings import setting
from owtal_jax.core.errors import InputError
from owtal_jax.core.intervals import iou
from owtal_jax.core.layers.batch import Batch, Term, Terms, Variables
from owtal_jax.core.layers.noise import Noise

# Adam moves a hidden unit in proportion to its inputs' summed size. Content and change are each
# scaled to count as this many channels, or hundreds of the one would drown seven of the other.
_CHANNELS = 56
_JUDGED_SAMPLES = 20

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class DeNetOptions:
    max_rows: int = setting(128, at_least=1)
    width: int = setting(512, at_least=2)
    blocks: int = setting(3, at_least=0)
    kernel_width: int = setting(15, at_least=1)
    heads: int = setting(4, at_least=1)
    dropout: float = setting(0.5, at_least=0, below=1)
    position: bool = True
    norm: str = setting("channels", choices=("channels", "frobenius"))
    decouple: bool = True
    gaussian: str = setting("modified", choices=("modified", "relation", "both"))
    regress: str = setting("both", choices=("both", "boundary", "centre_width"))
    shared_branch: bool = False
    min_loss: bool = True
    video_blind: bool = False
    train_samples: int = setting(5, at_least=1)
    samples: int = setting(200, at_least=1)
    train_deviation: float = setting(1.0, at_least=0)
    deviation: float = setting(2.0, at_least=0)
    clusters: int = setting(5, at_least=1)
    multi_weight: float = setting(0.02, at_least=0)
    learning_rate: float = setting(4e-4, above=0)
    crop: float = setting(0.0, at_least=0, below=1)
    multi_stride: int = setting(1, at_least=1)
    cosine_decay: bool = False
    whole_every: int | None = setting(None, at_least=1)
    change: bool = False
    feature_dropout: float = setting(0.0, at_least=0, below=1)
    word_dropout: float = setting(0.0, at_least=0, below=1)
    anchor: bool = False
    judge_all: bool = False
    cover: bool = False

    def __post_init__(self) -> None:
        if self.width % 2 or self.width % self.heads:
            raise InputError(f"denet.width must be even and a multiple of the {self.heads} heads.")
        if self.kernel_width % 2 == 0:
            raise InputError("denet.kernel_width must be odd.")
        if self.samples < self.clusters:
            raise InputError(f"denet.samples must be at least the {self.clusters} clusters.")


class _OnBatches(DeNet):
    video_blind: bool = False
    change: bool = False
    feature_dropout: float = 0.0
    word_dropout: float = 0.0
    judge_all: bool = False

    def __call__(self, batch: Batch, noise: Noise) -> DeNetOutput:  # type: ignore[override]
        words = batch.inputs["words"]
        if self.word_dropout and noise.training:
            words *= noise.fork("words").uniform(words.shape[1], 1) >= self.word_dropout
        return super().__call__(
            self._features(batch, noise),
            words,
            batch.inputs["relation"],
            batch.valid,
            batch.inputs["word_mask"],
            noise=noise,
            example_mask=batch.example_mask,
            axis_name=batch.axis,
        )

    def encode(self, batch: Batch) -> Float[Array, "B T D"]:
        return self.video(self._features(batch, Noise()), batch.valid)

    def best(self, batch: Batch) -> Float[Array, "B 2"] | dict[str, Array]:
        if self.judge_all:
            return self.answer(batch, min(self.samples, _JUDGED_SAMPLES))
        return self._single(batch.features, batch.valid, self._phrases(batch)).moment()

    def answer(self, batch: Batch, samples: int | None = None) -> dict[str, Array]:
        inputs = batch.features, batch.valid, self._phrases(batch)
        found = self._predict(*inputs, samples or self.samples)
        if not self.has_variable("state", "cover"):  # It is added after training.
            return found._asdict()
        kept: Variables = self.get_variable("state", "cover")
        choose = jax.vmap(cover.answers, in_axes=(0, 0, None, None))
        ranked = choose(found.single, found.centroids, kept["moments"], kept["trust"])
        return found._asdict() | {"ranked": ranked}

    def _features(self, batch: Batch, noise: Noise) -> Float[Array, "B T F"]:
        """Dropout takes a channel from every row alike, or the other rows would give it away."""
        rows = jnp.zeros_like(batch.features) if self.video_blind else batch.features
        kept = noise.dropout(jnp.ones_like(rows[:, :1]), self.feature_dropout, "features")
        if not self.change:
            return rows * kept
        content, change = content_and_change(rows, batch.valid)
        parts = kept * content, change
        return jnp.concatenate([part * (_CHANNELS / part.shape[-1]) for part in parts], axis=-1)

    def _phrases(self, batch: Batch) -> Phrases:
        return self.sentence(*(batch.inputs[name] for name in ("words", "relation", "word_mask")))


class DeNetMethod(Method):
    section = "denet"
    Options = DeNetOptions
    options: DeNetOptions

    def network(self) -> nn.Module:
        """Each attribute of the module is the option of the same name."""
        names = {field.name for field in dataclasses.fields(_OnBatches)}
        return _OnBatches(**{k: v for k, v in vars(self.options).items() if k in names})

    def optimizer(self, steps: int) -> optax.GradientTransformation:
        """Adam at a constant rate, or with a short warm-up and a cosine decay."""
        rate = self.options.learning_rate
        if not self.follows_schedule:
            return optax.adam(rate)
        return optax.adam(optax.warmup_cosine_decay_schedule(0, rate, steps // 20, steps))

    @property
    def follows_schedule(self) -> bool:
        return self.options.cosine_decay

    def view(self, rows: int, offset: float = 0.5) -> Int[np.ndarray, " T"]:
        """Every row or, of a longer video, `max_rows` evenly spaced ones."""
        length = min(rows, self.options.max_rows)
        return np.minimum((np.arange(length) + offset) * rows // length, rows - 1).astype(int)

    def example(
        self, rows: int, moment: Float[np.ndarray, " 2"], rng: np.random.Generator
    ) -> tuple[Int[np.ndarray, " T"], Float[np.ndarray, " 2"]]:
        """With `crop`, cuts off up to that share of the rows on each side of the moment."""
        offset, cuts = rng.random(), self.options.crop * rng.random(2)
        first = int(cuts[0] * moment[0] * rows)
        kept = rows - first - int(cuts[1] * (1 - moment[1]) * rows)
        return first + self.view(kept, offset), np.clip((moment * rows - first) / kept, 0, 1)

    def examples(
        self, batch: Sequence[tuple[int, Float[np.ndarray, " 2"]]], rng: np.random.Generator
    ) -> list[tuple[Int[np.ndarray, " T"], Float[np.ndarray, " 2"]]]:
        """A crop moves and lengthens a moment, so every `whole_every`-th example is spared.

        If that divides `multi_stride`, the samples learn only from moments as they really lie.
        """
        every = self.options.whole_every
        return [
            (self.view(rows, rng.random()), moment)
            if every and place % every == 0
            else self.example(rows, moment, rng)
            for place, (rows, moment) in enumerate(batch)
        ]

    def padded_length(self, rows: int) -> int:
        step = 16 if 32 < rows <= 64 else 32
        return min(-(-rows // step) * step, self.options.max_rows)

    def loss(self, outputs: DeNetOutput, batch: Batch) -> Terms:
        """Eq. 13. Without `min_loss`, each example learns from all of its samples."""
        options, moment, valid = self.options, batch.targets["moment"], batch.valid
        own, mask = every_nth(options.multi_stride, (moment, valid), batch.example_mask, batch.axis)
        if options.min_loss:
            multi = losses.min_loss(outputs.samples, *own)
        else:
            multi = losses.sample_losses(outputs.samples, *own).mean(axis=0)
        return {
            "regression": Term(batch.mean(losses.regression_loss(outputs.single, moment))),
            "attention": Term(batch.mean(losses.attention_loss(outputs.single, moment, valid))),
            "multi": Term(batch.replace(example_mask=mask).mean(multi), options.multi_weight),
        }

    def judge(
        self, found: Sequence[Any], moments: Float[np.ndarray, "N 2"], rows: Sequence[int]
    ) -> tuple[float, Variables]:
        """With `judge_all`, the IoU of the first answer and that of the closest count equally."""
        if not self.options.judge_all:
            return super().judge(found, moments, rows)
        answers = np.array([self.decode(*pair).ranked for pair in zip(found, rows, strict=True)])
        overlaps = iou(answers[..., :2], moments[:, None])
        return (overlaps[:, 0] + overlaps.max(axis=1)).mean() / 2, {}

    def calibrate(
        self,
        variables: Variables,
        trained_on: Float[np.ndarray, "M 2"],
        held_out: Float[np.ndarray, "N 2"],
        ask: Callable[[Variables], Sequence[Any]],
    ) -> Variables:
        """With `cover`, the state gains training moments, and the trust in DeNet's own outputs."""
        if not self.options.cover:
            return variables
        moments = cover.typical(trained_on)

        def trusting(trust: np.ndarray) -> Variables:
            state = variables["state"] | {"cover": {"moments": moments, "trust": trust}}
            return variables | {"state": state}

        unfitted = trusting(cover.UNFITTED_TRUST)
        if not len(held_out):
            return unfitted
        found = ask(unfitted)  # Shaped as the result, so that testing need not compile again.
        single, centroids = (np.array([one[k] for one in found]) for k in ("single", "centroids"))
        trust = cover.fit_trust(single, centroids, moments, held_out)
        logger.info("Held-out trust: %.2f in the single output, %.2f in the centroids", *trust)
        return trusting(trust)

    def decode(self, outputs: Mapping[str, np.ndarray], rows: int) -> Answer:
        """Without `cover`, the single output replaces its nearest centroid; the rest follow."""
        distances = np.linalg.norm(outputs["centroids"] - outputs["single"], axis=1)
        scored = np.column_stack([outputs["centroids"], outputs["shares"]]).astype(np.float64)
        centroids = scored[np.argsort(distances, kind="stable")]
        if "ranked" in outputs:
            return Answer(outputs["ranked"].astype(np.float64), centroids)
        ranked = centroids.copy()
        ranked[0, :2] = outputs["single"]
        return Answer(ranked, centroids)
