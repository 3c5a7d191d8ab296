"""Training's randomness, as a hash of (run, step, example, name, position).

JAX's own generator costs more than a small model's whole step on a CPU. This hash is a few
integer operations that fuse into the layer using them, and it gives the same bits everywhere.
"""

import math
import zlib
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.extend.random
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int, UInt32


def _mix(x: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """MurmurHash3's finaliser: a bijection in which every bit affects every other."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def _hash(key: UInt32[Array, "... 2"], counter: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    return _mix(_mix(counter + key[..., 0]) ^ key[..., 1])


def _fold_in(key: UInt32[Array, "... 2"], number: UInt32[Array, "..."]) -> UInt32[Array, "... 2"]:
    return _mix(_mix(key + number[..., None]) ^ key[..., ::-1] * np.uint32(0x9E3779B1))


def _counters(shape: Sequence[int]) -> UInt32[Array, "..."]:
    return jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)


_HASH_KEYS = jax.extend.random.define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _fold_in(jnp.array([1, 2], jnp.uint32), seed.astype(jnp.uint32)),
    split=lambda key, shape: _fold_in(~key, _counters(shape)),
    random_bits=lambda key, width, shape: _hash(key, _counters(shape)).astype(f"uint{width}"),
    fold_in=lambda key, number: _fold_in(key, jnp.asarray(number, jnp.uint32)),
    name="owtal_hash",
)


def seed_key(seed: UInt32[ArrayLike, ""]) -> Array:
    """A JAX key on this hash. Initialisers that use it compile several times faster."""
    return jax.random.key(seed, impl=_HASH_KEYS)


class Noise(struct.PyTreeNode):
    """A key for each example, so that the device count changes no draw.

    Draws fill an example's array in order, so padding at the end changes none either.
    `Noise()` is prediction, where dropout is off.
    """

    keys: UInt32[Array, "B 2"] | None = None

    @classmethod
    def at(
        cls,
        run_key: UInt32[ArrayLike, " 2"],
        step: Int[ArrayLike, ""],
        examples: Int[ArrayLike, " B"],
    ) -> "Noise":
        step_key = _fold_in(jnp.asarray(run_key), jnp.asarray(step, jnp.uint32))
        return cls(_fold_in(step_key, jnp.asarray(examples, jnp.uint32)))

    @classmethod
    def of(cls, module: nn.Module, batch_size: int, train: bool) -> "Noise":
        """For a module that is given no noise: in training, keys from Flax's "dropout" stream."""
        if not train:
            return cls()
        return cls(jax.random.bits(module.make_rng("dropout"), (batch_size, 2), jnp.uint32))

    @property
    def training(self) -> bool:
        return self.keys is not None

    def fork(self, name: str) -> "Noise":
        """Independent noise for the part with this name."""
        if self.keys is None:
            return self
        return Noise(_fold_in(self.keys, jnp.uint32(zlib.crc32(name.encode()))))

    def flax_keys(self, number: Int[ArrayLike, ""]) -> Array | None:
        """A JAX key for each example, for the module with this number. None in prediction."""
        if self.keys is None:
            return None
        own = _fold_in(self.keys, jnp.asarray(number, jnp.uint32))
        return jax.random.wrap_key_data(own, impl=_HASH_KEYS)

    def uniform(self, *shape: int) -> Float[Array, "B ..."]:
        """Values strictly between 0 and 1."""
        return ((self._bits(shape) >> 9).astype(jnp.float32) + 0.5) / 2**23

    def normal(self, *shape: int) -> Float[Array, "B ..."]:
        return math.sqrt(2) * jax.lax.erf_inv(2 * self.uniform(*shape) - 1)

    def dropout(self, x: Float[Array, "B ..."], rate: float, name: str) -> Float[Array, "B ..."]:
        if self.keys is None or rate == 0:
            return x
        kept = self.fork(name)._bits(x.shape[1:]) >= np.uint32(rate * 2**32)
        return jnp.where(kept, x * (1 / (1 - rate)), 0)

    def _bits(self, shape: tuple[int, ...]) -> UInt32[Array, "B ..."]:
        assert self.keys is not None
        # Without the barrier, XLA would derive the keys anew for every position.
        keys = jax.lax.optimization_barrier(self.keys)
        return _hash(keys.reshape(-1, *[1] * len(shape), 2), _counters(shape))
