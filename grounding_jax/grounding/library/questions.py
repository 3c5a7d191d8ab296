"""A sentence or an example, as a logit for each row that is positive where the row fits well."""

import importlib.resources
import logging
import tomllib

import numpy as np
from jaxtyping import Float

from grounding_jax.grounding.library.index import Question, Rows, Values
from grounding_jax.grounding.models.zero_shot import ZeroShot
from owtal_jax.core.encoders.phrases import remembered, unit

# In cosines. They were chosen on workout's training videos, as docs/search.md tells.
_SOFTNESS = 0.02
_GOOD_MARGIN_OF_FRAMES, _GOOD_MARGIN_OF_CLIPS, _MARGIN_PER_LOGIT = 0.065, 0.052, 0.02
_MOST_USUAL_MARGIN = 0.04
_GOOD_LIKENESS, _LIKENESS_PER_LOGIT = 0.35, 0.1
_LEAST_SPREAD = 1e-3

logger = logging.getLogger(__name__)


class SentenceReader:
    """Measures a sentence against everyday ones.

    Some pictures are near to any text, and would lead every list if cosines were compared as
    they are.
    """

    def __init__(self, rule: ZeroShot) -> None:
        assert rule.features.extractor
        self._sentences, encoder = rule.sentences, rule.features.extractor.open_encoder()
        listed = (importlib.resources.files(__package__) / "everyday.toml").read_text("utf-8")
        self._everyday = remembered(encoder, tomllib.loads(listed)["sentences"], self._sentences)
        sees_clips = encoder.frames_per_clip > 1
        self._good = _GOOD_MARGIN_OF_CLIPS if sees_clips else _GOOD_MARGIN_OF_FRAMES

    def baselines(self, rows: Rows) -> Values:
        """A soft maximum of each row's cosines with the everyday sentences."""
        return _SOFTNESS * np.log(np.exp(rows @ self._everyday.T / _SOFTNESS).mean(axis=1))

    def question(self, text: str) -> Question:
        def score(cosines: Float[np.ndarray, "T 1"], baselines: Values) -> Values:
            return (cosines[:, 0] - baselines - self._good) / _MARGIN_PER_LOGIT

        def discount(usual: float) -> float:
            """A vague sentence is near to everything. The limit spares one that is true of all."""
            margin = usual * _MARGIN_PER_LOGIT + self._good
            return min(margin, _MOST_USUAL_MARGIN) / 2 / _MARGIN_PER_LOGIT

        if len(parts := self._parts(text.split())) > 1:
            logger.warning(
                "%r is too long for the encoder, so it is read in %d parts, whose mean is sought.",
                *(text[:60], len(parts)),
            )
        direction = unit(unit(self._sentences(parts)).mean(axis=0))
        return Question(direction[:, None], score, discount)

    def _parts(self, words: list[str]) -> list[str]:
        """Halved until each fits the text tower. Some scripts have no spaces to halve it at."""
        if len(self._sentences.tokens(text := " ".join(words))) <= self._sentences.max_tokens:
            return [text]
        if len(words) == 1:
            words = [text[: len(text) // 2], text[len(text) // 2 :]]
        if not all(words):
            return [text]
        return self._parts(words[: len(words) // 2]) + self._parts(words[len(words) // 2 :])


def likeness(example: Rows, mean: Float[np.ndarray, " D"]) -> Question:
    """The cosine with the example once the library's mean row is taken from both.

    What all the videos share, such as one camera's view, then counts for nothing.
    """
    direction = unit(example.mean(axis=0) - mean)

    def score(products: Float[np.ndarray, "T 2"], _: Values) -> Values:
        spread = np.maximum(1 - 2 * products[:, 1] + mean @ mean, _LEAST_SPREAD)
        cosines = (products[:, 0] - mean @ direction) / np.sqrt(spread)
        return (cosines - _GOOD_LIKENESS) / _LIKENESS_PER_LOGIT

    return Question(np.stack([direction, mean], axis=1), score)
