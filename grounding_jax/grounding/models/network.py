"""A method's network, with the functions that training and inference compile."""

from typing import Any

import numpy as np
from jaxtyping import Array

from grounding_jax.grounding.models.base import Method
from owtal_jax.core.layers.batch import Batch, Terms, Variables
from owtal_jax.core.layers.noise import Noise


class Network:
    """Its variables are {"params": …, "state": …}. In training, the extras hold the state."""

    def __init__(self, method: Method) -> None:
        self.method, self.module = method, method.network()

    def init(self, key: Array, batch: Batch) -> tuple[Variables, Variables]:
        noise = Noise.at(np.zeros(2, np.uint32), 0, np.arange(len(batch.example_mask)))
        created = self.module.init(key, batch, noise)
        return created["params"], {"state": created.get("state", {})}

    def loss(
        self, params: Variables, extras: Variables, batch: Batch, noise: Noise
    ) -> tuple[Terms, Variables]:
        variables = {"params": params, "state": extras["state"]}
        outputs, updated = self.module.apply(variables, batch, noise, mutable="state")
        return self.method.loss(outputs, batch), extras | dict(updated)

    def outputs(self, name: str, variables: Variables, batch: Batch) -> Any:
        """The result of the module's `encode`, `answer` or `best`."""
        return self.module.apply(variables, batch, method=name)
