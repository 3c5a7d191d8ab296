"""The grounding methods, by the names that configs and saved models use."""

from owtal_jax.core.config.registry import Registry

METHODS = Registry(
    "method",
    {
        "denet": "grounding_jax.grounding.models.denet.extensions.method:ExtendedMethod",
        "denet_span": "grounding_jax.grounding.models.span.method:SpanMethod",
    },
)
