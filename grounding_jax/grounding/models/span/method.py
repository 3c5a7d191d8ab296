"""Span scoring as a grounding method."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import Float, Int

from grounding_jax.grounding.models.base import Method, Sampled
from grounding_jax.grounding.models.span import losses
from grounding_jax.grounding.models.span.calibration import fit_blend
from grounding_jax.grounding.models.span.decoding import choose_answers, importance_samples
from grounding_jax.grounding.models.span.network import Outputs, SpanNetwork, SpanOptions
from grounding_jax.grounding.models.span.scores import LENGTHS, Logits
from grounding_jax.grounding.types import Answer
from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.batch import Batch, Term, Terms, Variables

_EPOCHS = 6
_STEPS = (600, 3000)
_SHORTEST_BUCKET = 48
_CONTRASTIVE_WEIGHT = 2.0


class SpanMethod(Method):
    section = "span"
    Options = SpanOptions
    options: SpanOptions
    batch_size = 16
    criterion = "likelihood"

    def network(self) -> SpanNetwork:
        return SpanNetwork(self.options)

    def default_steps(self, per_epoch: int) -> int:
        return int(np.clip(_EPOCHS * per_epoch, *_STEPS))

    def optimizer(self, steps: int) -> optax.GradientTransformation:
        rate = optax.warmup_cosine_decay_schedule(0, self.options.learning_rate, steps // 10, steps)
        return optax.adam(rate, b2=0.99)

    @property
    def follows_schedule(self) -> bool:
        return True

    def view(self, snippets: int) -> Int[np.ndarray, " T"]:
        return np.arange(snippets)

    def example(
        self, snippets: int, moment: Float[np.ndarray, " 2"], rng: np.random.Generator, index: int
    ) -> Sampled:
        """The moment at its own rate, placed at random among at most `context_rows` others.

        A moment too long to have a length logit of its own loses its middle.
        """
        start, end = moment * snippets
        first, stop = int(start), min(int(np.ceil(end)), snippets)
        context = min(self.options.context_rows, snippets - (stop - first))
        before = np.clip(rng.integers(context + 1), context - (snippets - stop), first)
        kept = np.arange(first - before, stop + context - before)
        dropped = max(stop - first - LENGTHS, 0)
        kept = np.delete(kept, before + LENGTHS // 2 + np.arange(dropped))
        return kept, np.clip((np.array([start, end - dropped]) - kept[0]) / len(kept), 0, 1)

    def padded_length(self, snippets: int) -> int:
        return _SHORTEST_BUCKET << ((snippets - 1) // _SHORTEST_BUCKET).bit_length()

    def loss(self, outputs: Outputs, batch: Batch) -> Terms:
        """Each member learns alone, so that their errors differ."""
        moment = batch.targets["moment"] * batch.valid.sum(axis=1, keepdims=True)

        def term(loss: Any, members: Sequence[Any], *shared: Any, weight: float = 1.0) -> Term:
            each = jax.vmap(lambda *own: loss(*own, moment, *shared))(*members)
            return Term(batch.mean(each.mean(axis=0)), weight)

        content = [part[: self.options.members] for part in (outputs.video, outputs.query)]
        # Only half of the members have a contrastive term, so its mean counts for half.
        return {
            "span": term(losses.span_loss, [outputs.logits], batch.valid),
            "inside": term(losses.inside_loss, [outputs.logits], batch.valid),
            "match": term(losses.contrastive_loss, content, batch, weight=_CONTRASTIVE_WEIGHT / 2),
        }

    def validate(
        self, outputs: Sequence[Logits], moments: Float[np.ndarray, "N 2"], snippets: Sequence[int]
    ) -> tuple[float, Variables]:
        blend, likelihood = fit_blend(list(map(_unpadded, outputs, snippets)), moments)
        return likelihood, {"trust": blend}

    def decode(self, outputs: Mapping[str, np.ndarray], snippets: int) -> Answer:
        logits = _unpadded(Logits(**outputs), snippets)
        return Answer(choose_answers(*importance_samples(logits)) / [snippets, snippets, 1])


def _unpadded(logits: Logits, snippets: int) -> Logits:
    start, end, inside = (part[..., :snippets] for part in logits[:3])
    cut = Logits(start, end, inside, logits.length)
    if not all(np.isfinite(part).all() for part in cut):
        raise InputError("The model's output is not finite. Check the scale of the features.")
    return cut
