"""A user's own Flax module, as the network that one of our backbones trains."""

import dataclasses
import inspect
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.batch import Batch, Variables
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.base import Snippets


class Members(nn.Module):
    """K copies of a module from (features, valid[, train]) to Snippets, each with its own weights.

    The module is given `num_classes` if it has such a field. Dropout draws from Flax's "dropout"
    stream, and collections such as batch statistics are kept in ours, "state".
    """

    module: type[nn.Module]
    num_classes: int
    count: int

    @nn.compact
    def __call__(
        self, batch: Batch, noise: Noise
    ) -> tuple[Float[Array, "K B T D"], Float[Array, "K B T"], Float[Array, "K B T C"]]:
        """Features, attention, and each class's logit against background."""
        module, valid = self._built(), batch.valid
        features = jnp.where(valid[..., None], batch.features, 0)
        takes_train = "train" in inspect.signature(module.__call__).parameters

        def mode(train: bool) -> dict[str, bool]:
            return {"train": train} if takes_train else {}

        def init(key: Array) -> Any:
            keys = jax.random.split(key, self.count)
            return jax.vmap(lambda own: module.init(own, features, valid, **mode(False)))(keys)

        is_new = not self.has_variable("params", "module")
        created = dict(init(self.make_rng("params"))) if is_new else {}
        params = self.variable("params", "module", lambda: created.pop("params", {})).value
        state = (
            self.variable("state", "module", lambda: created)
            if created or self.has_variable("state", "module")
            else None
        )

        def apply(
            variables: Variables, x: Float[Array, "B T F"], mask: Bool[Array, "B T"], key: Any
        ) -> tuple[tuple[Array, ...], Variables]:
            rngs, kept = (
                {"dropout": key} if noise.training else {},
                list(variables.keys() - {"params"}),
            )
            found, updated = module.apply(
                variables, x, mask, **mode(noise.training), rngs=rngs, mutable=kept
            )
            return self._checked(found, mask.shape), updated

        def member(variables: Variables, number: Array) -> tuple[tuple[Array, ...], Variables]:
            keys = noise.flax_keys(number)
            if state:  # Its statistics span the batch.
                return apply(variables, features, valid, None if keys is None else keys[0])
            # Video by video, so that the device count changes no draw.
            outputs, _ = jax.vmap(apply, (None, 0, 0, 0))(
                variables, features[:, None], valid[:, None], keys
            )
            return tuple(array[:, 0] for array in outputs), {}

        variables = {"params": params, **(state.value if state else {})}
        (hidden, attention, logits), updated = jax.vmap(member)(variables, jnp.arange(self.count))
        if state and noise.training:
            state.value = jax.lax.pmean(updated, batch.axis) if batch.axis else updated
        return hidden, attention, logits[..., :-1] - logits[..., -1:]

    def _built(self) -> Any:
        fields = {field.name for field in dataclasses.fields(self.module)}
        given: dict[str, Any] = {"num_classes": self.num_classes} if "num_classes" in fields else {}
        try:
            return self.module(**given, parent=None)
        except TypeError as error:
            raise InputError(
                f"The backbone cannot be built: {error}. All fields but num_classes need defaults."
            ) from error

    def _checked(self, found: Any, shape: tuple[int, ...]) -> tuple[Array, ...]:
        name = self.module.__name__
        if not isinstance(found, Snippets):
            raise InputError(
                f"{name} returns {type(found).__name__}. Return owtal_jax.nn.Snippets."
            )
        wanted = {
            "features": (*shape, jnp.shape(found.features)[-1]),
            "attention": shape,
            "activations": (*shape, self.num_classes + 1),
        }
        for field, axes in wanted.items():
            if (given := jnp.shape(getattr(found, field))) != axes:
                raise InputError(
                    f"{name} returns {field} of shape {given}, but {axes} is needed: features are "
                    "(B, T, D), attention is (B, T), and activations are (B, T, num_classes + 1)."
                )
        return tuple(getattr(found, field).astype(jnp.float32) for field in wanted)
