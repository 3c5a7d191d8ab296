"""Pretrained encoders, loaded and compiled once for one batch size."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Float, Int

from owtal_jax.core.encoders import weights
from owtal_jax.core.encoders.pretrained import Pretrained
from owtal_jax.core.encoders.transformer import PictureEncoder, SentenceEncoder, Tower
from owtal_jax.core.errors import InputError


class Compiled:
    """A network that takes any number of inputs, in batches of a single size."""

    def __init__(self, network: nn.Module, params: weights.Params, batch_size: int) -> None:
        self.batch_size = batch_size
        self._apply = functools.partial(jax.jit(network.apply), jax.device_put({"params": params}))

    def __call__(self, inputs: Sequence[np.ndarray]) -> Float[np.ndarray, "N D"]:
        padded = [*inputs, *[inputs[0]] * (-len(inputs) % self.batch_size)]
        batches = np.split(np.stack(padded), len(padded) // self.batch_size)
        return np.concatenate([self._apply(batch) for batch in batches])[: len(inputs)]


@functools.lru_cache(maxsize=2)
def pictures(encoder: Pretrained) -> Compiled:
    """Encodes what `resizing.prepare` gives."""
    settings = encoder.tower("vision")
    layers, patch = settings["num_hidden_layers"], settings["patch_size"]
    with weights.opened(encoder) as read:
        if encoder.is_siglip:
            params = weights.siglip_pictures(read, layers)
        else:
            params = weights.dinov2(read, layers, *(side // patch for side in encoder.input_size))
    network = PictureEncoder(_tower(encoder, "vision", params), patch, encoder.is_siglip)
    return Compiled(network, params, 4 if jax.default_backend() == "cpu" else 64)


class Sentences:
    """SigLIP's text tower, whose vectors can be compared with those of its pictures."""

    def __init__(self, encoder: Pretrained) -> None:
        import tokenizers

        if not encoder.is_siglip:
            raise InputError(f"{encoder.name} cannot read sentences. Use a SigLIP model.")
        path = encoder.file("tokenizer.json")
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # The library has no narrower class.
            raise InputError(f"{path} is damaged ({error}). Download it again.") from error
        # From release 1.0, only a compiled tokenizer encodes.
        self._tokenizer: Any = getattr(tokenizer, "compile", lambda: tokenizer)()
        with weights.opened(encoder) as read:
            params = weights.siglip_sentences(read, encoder.tower("text")["num_hidden_layers"])
        self.max_tokens = len(params["transformer"]["positions"]) - 1
        sizes = len(params["tokens"]["embedding"]), len(params["head"]["bias"])
        network = SentenceEncoder(_tower(encoder, "text", params), *sizes)
        self._network = Compiled(network, params, batch_size=1)

    def tokens(self, text: str) -> list[int]:
        """Without the mark that ends a sentence."""
        return list(self._tokenizer.encode(text).ids)[:-1]

    def padded(self, text: str) -> Int[np.ndarray, " T"]:
        """SigLIP pads with the mark that ends a sentence."""
        *words, end = self._tokenizer.encode(text).ids
        words = words[: self.max_tokens]
        return np.array(words + [end] * (self.max_tokens + 1 - len(words)), np.int32)

    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "N D"]:
        return self._network([self.padded(text) for text in texts])


def _tower(encoder: Pretrained, kind: str, params: weights.Params) -> Tower:
    settings = encoder.tower(kind)
    layers, width, mlp_width = params["transformer"]["blocks"]["feed_forward"]["up"]["kernel"].shape
    heads, epsilon = settings["num_attention_heads"], settings["layer_norm_eps"]
    return Tower(width, mlp_width, heads, layers, epsilon, approximate_gelu=encoder.is_siglip)
