"""An encoder's networks, loaded and compiled once for one batch size on all the devices."""

import contextlib
import contextvars
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Float, Int

from owtal_jax.core.encoders import pretrained
from owtal_jax.core.encoders.pretrained import Encoder, EncoderWithText, Params
from owtal_jax.core.errors import InputError

_LARGER_ON_ACCELERATORS = 8
_SHORT_TOKENS = 16

_chosen = contextvars.ContextVar[tuple[Any, ...]]("devices", default=())


@contextlib.contextmanager
def using(devices: Sequence[Any]) -> Iterator[None]:
    """Keeps the encoders to these devices, of all that the process has."""
    token = _chosen.set(tuple(devices))
    try:
        yield
    finally:
        _chosen.reset(token)


def _devices() -> tuple[Any, ...]:
    return _chosen.get() or tuple(jax.local_devices())


class Compiled:
    """A network that takes batches of a single size, and deals each out to the devices."""

    def __init__(
        self, network: nn.Module, params: Params, devices: Sequence[Any], per_device: int
    ) -> None:
        self.batch_size = per_device * len(devices)
        mesh = Mesh(devices, ("batch",))
        self._split = NamedSharding(mesh, PartitionSpec("batch"))
        variables = jax.device_put({"params": params}, NamedSharding(mesh, PartitionSpec()))
        self._apply = functools.partial(jax.jit(network.apply), variables)

    def start(self, inputs: Sequence[np.ndarray]) -> jax.Array:
        """Pads the inputs to one batch, and returns while the devices work on it."""
        batch = np.stack([*inputs, *[inputs[0]] * (self.batch_size - len(inputs))])
        return self._apply(jax.device_put(batch, self._split))

    def __call__(self, inputs: Sequence[np.ndarray]) -> Float[np.ndarray, "N ... D"]:
        size = self.batch_size
        batches = [self.start(inputs[at : at + size]) for at in range(0, len(inputs), size)]
        return np.concatenate(batches)[: len(inputs)]


def frames(encoder: Encoder, exact: bool = False) -> Compiled:
    """Encodes each frame of clips, which are stacks of `frames_per_clip` prepared pictures.

    Args:
        exact: Multiplies in float32 even where bfloat16 is faster.
    """
    devices = _devices()
    is_faster = devices[0].platform != "cpu" or pretrained.cpu_has_bfloat16()
    return _frames(encoder, jnp.bfloat16 if is_faster and not exact else jnp.float32, devices)


@functools.lru_cache(maxsize=2)
def _frames(encoder: Encoder, dtype: Any, devices: tuple[Any, ...]) -> Compiled:
    with encoder.weights(dtype) as weights:
        network, params = encoder.frame_network(weights)
    larger = 1 if devices[0].platform == "cpu" else _LARGER_ON_ACCELERATORS
    return Compiled(network, params, devices, encoder.clips_per_batch * larger)


def with_text(encoder: Encoder) -> EncoderWithText:
    if not isinstance(encoder, EncoderWithText):
        raise InputError(f"{encoder.name} cannot read sentences. Use X-CLIP or SigLIP.")
    return encoder


class Sentences:
    """An encoder's text tower, whose vectors can be compared with those of its frames."""

    def __init__(self, encoder: Encoder, batch_size: int = 1) -> None:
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
        self._network = Compiled(network, params, _devices()[:1], batch_size)

    def tokens(self, text: str) -> list[int]:
        """Without the mark that ends a sentence."""
        return self._with_end(text)[:-1]

    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "N D"]:
        is_short = all(len(self._with_end(text)) <= self._short for text in texts)
        length = self._short if is_short else None
        return self._network([self._padded(text)[:length] for text in texts])

    def _with_end(self, text: str) -> list[int]:
        # Every model here was trained on lower case, but SigLIP 2's tokenizer keeps capitals.
        encoded = self._tokenizer.encode(text.lower())
        return list(itertools.compress(encoded.ids, encoded.attention_mask))

    def _padded(self, text: str) -> Int[np.ndarray, " T"]:
        *words, end = self._with_end(text)
        words = words[: self.max_tokens]
        return np.array([*words, end, *[self._padding] * (self.max_tokens - len(words))], np.int32)
