"""A module that predicts with a running average of its weights, so it needs no decay of rate."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from owtal_jax.core.layers.noise import Noise

_DECAY = 0.995

Layout = dict[str, Any]  # For each name, an initialiser and then the axes' lengths.


class Averaged(nn.Module):
    def layout(self) -> Layout:
        raise NotImplementedError

    def setup(self) -> None:
        self.latest = {
            name: self.param(name, init, shape) for name, (init, *shape) in self.layout().items()
        }
        self.average: nn.Variable = self.variable("state", "average", dict, self.latest)
        self.updates = self.variable("state", "updates", jnp.zeros, ())

    def weights(self, noise: Noise) -> dict[str, Array]:
        return self.latest if noise.training else self.average.value

    def update_average(self) -> None:
        self.updates.value += 1
        decay = jnp.minimum(_DECAY, self.updates.value / (self.updates.value + 9))
        self.average.value = {
            name: decay * self.average.value[name] + (1 - decay) * weights
            for name, weights in self.latest.items()
        }
