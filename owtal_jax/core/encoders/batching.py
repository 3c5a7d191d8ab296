"""An encoder's networks, loaded and compiled once for one batch size on all the devices."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, Shaped

from owtal_jax.core.encoders import pretrained
from owtal_jax.core.encoders.pretrained import Encoder, EncoderWithText
from owtal_jax.core.errors import InputError
from owtal_jax.core.runtime.devices import Devices

_LARGER_ON_ACCELERATORS = 8
_SHORT_TOKENS = 16
TEXTS_PER_BATCH = 16


class Compiled:
    """A network that takes batches of a single size, and deals each out to the devices."""

    def __init__(self, apply: Callable[[np.ndarray], jax.Array], batch_size: int) -> None:
        self._apply, self.batch_size = apply, batch_size

    def start(self, inputs: Sequence[np.ndarray]) -> jax.Array:
        """Pads the inputs to one batch, and returns while the devices work on it."""
        return self._apply(np.stack([*inputs, *[inputs[0]] * (self.batch_size - len(inputs))]))

    def __call__(self, inputs: Sequence[np.ndarray]) -> Float[np.ndarray, "N ... D"]:
        size = self.batch_size
        batches = [self.start(inputs[at : at + size]) for at in range(0, len(inputs), size)]
        return np.concatenate(batches)[: len(inputs)]


def frames(encoder: Encoder, exact: bool = False) -> Compiled:
    """Encodes each frame of clips, which are stacks of `frames_per_clip` pictures.

    Pictures in uint8 are normalised on the devices, and others are taken as they are.

    Args:
        exact: Multiplies in float32 even where bfloat16 is faster.
    """
    devices = Devices.current()
    is_faster = devices.platform != "cpu" or pretrained.cpu_has_bfloat16()
    dtype = jnp.bfloat16 if is_faster and not exact else jnp.float32
    return _frames(encoder, dtype, tuple(devices.local))


@functools.lru_cache(maxsize=2)
def _frames(encoder: Encoder, dtype: Any, local: tuple[Any, ...]) -> Compiled:
    with encoder.weights(dtype) as weights:
        network, params = encoder.frame_network(weights)
    mean, deviation = np.float32(encoder.mean), np.float32(encoder.deviation)

    def apply(variables: Any, clips: Shaped[jax.Array, "B F H W 3"]) -> Any:
        is_raw = clips.dtype == jnp.uint8
        return network.apply(variables, (clips / 255 - mean) / deviation if is_raw else clips)

    devices = Devices(local)
    larger = 1 if devices.platform == "cpu" else _LARGER_ON_ACCELERATORS
    batch_size = encoder.clips_per_batch * larger * len(local)
    return Compiled(devices.sharded(apply, {"params": params}), batch_size)


def with_text(encoder: Encoder) -> EncoderWithText:
    if not isinstance(encoder, EncoderWithText):
        raise InputError(f"{encoder.name} cannot read sentences. Use X-CLIP or SigLIP.")
    return encoder


class TextTower:
    """An encoder's text tower, whose vectors can be compared with those of its frames."""

    def __init__(self, encoder: Encoder) -> None:
        import tokenizers

        encoder = with_text(encoder)
        path = encoder.file("tokenizer.json")
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # The library has no narrower class.
            raise InputError(f"{path} is damaged ({error}). Download it again.") from error
        # From release 1.0, only a compiled tokenizer encodes.
        compiled: Callable[[], Any] = getattr(tokenizer, "compile", lambda: tokenizer)
        self._tokenizer = compiled()
        # SigLIP 2's tokenizer pads by itself. The other models repeat the mark that ends a text.
        self._padding = self._tokenizer.encode("").ids[-1]
        with encoder.weights(jnp.float32) as weights:
            network, params, length = encoder.text_network(weights)
        self.max_tokens = length - 1
        self._short = length if encoder.reads_padding else min(length, _SHORT_TOKENS)
        self._apply = Devices.first().sharded(network.apply, {"params": params})

    def tokens(self, text: str) -> list[int]:
        """Without the mark that ends a sentence."""
        return self._with_end(text)[:-1]

    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "N D"]:
        is_short = all(len(self._with_end(text)) <= self._short for text in texts)
        length = self._short if is_short else None
        batch_size = TEXTS_PER_BATCH if len(texts) >= TEXTS_PER_BATCH else 1
        return Compiled(self._apply, batch_size)([self._padded(text)[:length] for text in texts])

    def _with_end(self, text: str) -> list[int]:
        # Every model here was trained on lower case, but SigLIP 2's tokenizer keeps capitals.
        encoded = self._tokenizer.encode(text.lower())
        return list(itertools.compress(encoded.ids, encoded.attention_mask))

    def _padded(self, text: str) -> Int[np.ndarray, " T"]:
        *words, end = self._with_end(text)
        words = words[: self.max_tokens]
        return np.array([*words, end, *[self._padding] * (self.max_tokens - len(words))], np.int32)
