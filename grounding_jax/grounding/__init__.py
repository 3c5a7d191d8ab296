"""Grounding: the moment that a sentence describes. Private; see `grounding_jax`."""

TASK = "grounding_jax"
