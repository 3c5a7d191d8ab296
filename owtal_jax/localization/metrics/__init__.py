"""Localization metrics, for closed sets and the open world. They need no JAX."""

from owtal_jax.localization.metrics.scorer import compare, score, sensitivity_curves
from owtal_jax.localization.metrics.settings import Scoring
from owtal_jax.localization.metrics.summary import (
    describe_intervals,
    format_metrics,
    summary_tables,
)
