"""One stage's network: a backbone with a method's head, for training and for analysis."""

from typing import Any

import flax.linen as nn
from jaxtyping import Array

from owtal_jax.core.layers.batch import Batch, Terms, Variables
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.base import Method, Snippets


class _BackboneWithHead(nn.Module):
    backbone: Any
    head: nn.Module | None

    def __call__(self, batch: Batch, noise: Noise) -> tuple[Snippets, dict[str, Array]]:
        snippets = self.backbone(batch, noise)
        if self.head is None:
            return snippets, {}
        return snippets, self.head(snippets, batch, self.backbone.classify, noise.fork("head"))


class Network:
    """Its variables are {"params": …, "state": …}, each split into "backbone" and "head"."""

    def __init__(self, method: Method, stage: int) -> None:
        self.method, self.backbone = method, method.backbone
        self.module = _BackboneWithHead(self.backbone.network(stage), method.head())

    def init(self, key: Array, batch: Batch, head_state: Variables) -> tuple[Variables, Variables]:
        variables = {"state": {"head": head_state}} if head_state else {}
        _, created = self.module.apply(
            variables, batch, Noise(), rngs={"params": key}, mutable=True
        )
        return created["params"], created.get("state", {})

    def loss(
        self, params: Variables, state: Variables, batch: Batch, noise: Noise
    ) -> tuple[Terms, Variables]:
        variables = {"params": params, "state": state}
        (snippets, head), updated = self.module.apply(variables, batch, noise, mutable="state")
        return self.backbone.loss(snippets, batch) | self.method.loss(head, batch), updated["state"]

    def outputs(self, variables: Variables, batch: Batch) -> dict[str, Any]:
        """What decoding needs of each video."""
        results: Any = self.module.apply(variables, batch, Noise())
        snippets, head = results
        names = ("attention", "activations", "video_logits")
        return {name: getattr(snippets, name) for name in names} | {"head": head}
