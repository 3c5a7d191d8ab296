"""DeNet as a grounding method, with settings for every variant of the paper's ablations."""

import dataclasses
from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from grounding_jax.grounding.models.base import Method
from grounding_jax.grounding.models.denet import losses
from grounding_jax.grounding.models.denet.encoders import Phrases
from grounding_jax.grounding.models.denet.network import DeNet, DeNetOutput, every_nth
from grounding_jax.grounding.types import Answer
from owtal_jax.core.config.settings import setting
from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.batch import Batch, Term, Terms
from owtal_jax.core.layers.noise import Noise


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

    def __post_init__(self) -> None:
        if self.width % 2 or self.width % self.heads:
            raise InputError(f"denet.width must be even and a multiple of the {self.heads} heads.")
        if self.kernel_width % 2 == 0:
            raise InputError("denet.kernel_width must be odd.")
        if self.samples < self.clusters:
            raise InputError(f"denet.samples must be at least the {self.clusters} clusters.")


class _OnBatches(DeNet):
    video_blind: bool = False

    def __call__(self, batch: Batch, noise: Noise) -> DeNetOutput:  # type: ignore[override]
        return super().__call__(
            self._features(batch),
            batch.inputs["words"],
            batch.inputs["relation"],
            batch.valid,
            batch.inputs["word_mask"],
            noise=noise,
            example_mask=batch.example_mask,
            axis_name=batch.axis,
        )

    def encode(self, batch: Batch) -> Float[Array, "B T D"]:
        return self.video(self._features(batch), batch.valid)

    def best(self, batch: Batch) -> Float[Array, "B 2"]:
        return self._single(batch.features, batch.valid, self._phrases(batch)).moment()

    def answer(self, batch: Batch) -> dict[str, Array]:
        return self._predict(batch.features, batch.valid, self._phrases(batch))._asdict()

    def _features(self, batch: Batch) -> Float[Array, "B T F"]:
        return jnp.zeros_like(batch.features) if self.video_blind else batch.features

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

    def decode(self, outputs: Mapping[str, np.ndarray], rows: int) -> Answer:
        """The single output stands in for its nearest centroid; the others follow by distance."""
        distances = np.linalg.norm(outputs["centroids"] - outputs["single"], axis=1)
        scored = np.column_stack([outputs["centroids"], outputs["shares"]]).astype(np.float64)
        centroids = scored[np.argsort(distances, kind="stable")]
        ranked = centroids.copy()
        ranked[0, :2] = outputs["single"]
        return Answer(ranked, centroids)
