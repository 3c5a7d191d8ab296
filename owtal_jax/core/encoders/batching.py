"""An encoder's networks, loaded and compiled once for one batch size."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Float, Int

from owtal_jax.core.encoders.pretrained import Encoder, EncoderWithText, Params
from owtal_jax.core.errors import InputError


class Compiled:
    """A network that takes any number of inputs, in batches of a single size."""

    def __init__(self, network: nn.Module, params: Params, batch_size: int) -> None:
        self.batch_size = batch_size
        self._apply = functools.partial(jax.jit(network.apply), jax.device_put({"params": params}))

    def __call__(self, inputs: Sequence[np.ndarray]) -> Float[np.ndarray, "N D"]:
        padded = [*inputs, *[inputs[0]] * (-len(inputs) % self.batch_size)]
        batches = np.split(np.stack(padded), len(padded) // self.batch_size)
        return np.concatenate([self._apply(batch) for batch in batches])[: len(inputs)]


@functools.lru_cache(maxsize=2)
def frames(encoder: Encoder) -> Compiled:
    """Encodes rows, each a stack of `frames_per_row` pictures from `Encoder.prepare`."""
    with encoder.weights() as weights:
        network, params = encoder.frame_network(weights)
    return Compiled(network, params, 4 if jax.default_backend() == "cpu" else 64)


class Sentences:
    """An encoder's text tower, whose vectors can be compared with those of its frames."""

    def __init__(self, encoder: Encoder) -> None:
        import tokenizers

        if not isinstance(encoder, EncoderWithText):
            raise InputError(f"{encoder.name} cannot read sentences. Use a SigLIP model.")
        path = encoder.file("tokenizer.json")
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # The library has no narrower class.
            raise InputError(f"{path} is damaged ({error}). Download it again.") from error
        # From release 1.0, only a compiled tokenizer encodes.
        self._tokenizer: Any = getattr(tokenizer, "compile", lambda: tokenizer)()
        with encoder.weights() as weights:
            network, params, length = encoder.text_network(weights)
        self.max_tokens, self._pad = length - 1, encoder.pad
        self._network = Compiled(network, params, batch_size=1)

    def tokens(self, text: str) -> list[int]:
        """Without the mark that ends a sentence."""
        return list(self._tokenizer.encode(text).ids)[:-1]

    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "N D"]:
        return self._network([self._padded(text) for text in texts])

    def _padded(self, text: str) -> Int[np.ndarray, " T"]:
        *words, end = self._tokenizer.encode(text).ids
        return np.array(self._pad(words[: self.max_tokens], end, self.max_tokens + 1), np.int32)
