"""A method that lives outside the package, as docs/extending.md shows it."""

import flax.linen as nn
import jax
import optax

import owtal_jax


class EnergyHead(nn.Module):
    @nn.compact
    def __call__(self, snippets, batch, classify, noise):
        weights = (snippets.attention * batch.valid)[..., None]
        video = (weights * snippets.features).sum(axis=1) / (weights.sum(axis=1) + 1e-6)
        logits = nn.Dense(snippets.activations.shape[-1] - 1, name="classifier")(video)
        return {"logits": logits, "energy": -jax.nn.logsumexp(logits, axis=-1)}


class Energy(owtal_jax.Method):
    def head(self):
        return EnergyHead()

    def loss(self, head, batch):
        errors = optax.sigmoid_binary_cross_entropy(head["logits"], batch.given["labels"])
        return {"energy": owtal_jax.Term(batch.mean(errors.sum(axis=-1)))}

    def novelty(self, analysis, calibration):
        return float(analysis.head["energy"])

    def unknown_bonus(self, novelty):
        return 0.0
