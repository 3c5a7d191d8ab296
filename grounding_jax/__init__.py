"""The moment of a video that a sentence describes, with several plausible answers."""

from typing import TYPE_CHECKING

from owtal_jax.core import lazy

if TYPE_CHECKING:
    from grounding_jax.grounding.config import default_config
    from grounding_jax.grounding.evaluation import evaluate
    from grounding_jax.grounding.library.library import Library
    from grounding_jax.grounding.predictor import Grounder, Moment
    from grounding_jax.grounding.task import train_and_evaluate
    from owtal_jax.core.errors import InputError
    from owtal_jax.core.retrieval.index import Match

__all__ = [
    "Grounder",
    "InputError",
    "Library",
    "Match",
    "Moment",
    "default_config",
    "evaluate",
    "nn",
    "train_and_evaluate",
]

lazy.export(
    __name__,
    {
        "Grounder": "grounding_jax.grounding.predictor:Grounder",
        "InputError": "owtal_jax.core.errors:InputError",
        "Library": "grounding_jax.grounding.library.library:Library",
        "Match": "owtal_jax.core.retrieval.index:Match",
        "Moment": "grounding_jax.grounding.predictor:Moment",
        "default_config": "grounding_jax.grounding.config:default_config",
        "evaluate": "grounding_jax.grounding.evaluation:evaluate",
        "nn": "grounding_jax.nn:",
        "train_and_evaluate": "grounding_jax.grounding.task:train_and_evaluate",
    },
)
