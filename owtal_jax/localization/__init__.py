"""Localization: actions, known and unknown. Private; `owtal_jax` exports what is public."""

TASK = "owtal_jax"
