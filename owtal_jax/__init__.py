"""Known and unknown actions in untrimmed video, learned from video-level labels."""

from typing import TYPE_CHECKING

from owtal_jax.core import lazy

if TYPE_CHECKING:
    from owtal_jax.core.errors import InputError
    from owtal_jax.core.layers.batch import Term
    from owtal_jax.localization.config import default_config
    from owtal_jax.localization.evaluation import evaluate
    from owtal_jax.localization.models.base import Method
    from owtal_jax.localization.predictor import Detection, Localizer, UnknownGroup
    from owtal_jax.localization.task import train_and_evaluate

__all__ = [
    "Detection",
    "InputError",
    "Localizer",
    "Method",
    "Term",
    "UnknownGroup",
    "default_config",
    "evaluate",
    "nn",
    "train_and_evaluate",
]

lazy.export(
    __name__,
    {
        "Detection": "owtal_jax.localization.predictor:Detection",
        "InputError": "owtal_jax.core.errors:InputError",
        "Localizer": "owtal_jax.localization.predictor:Localizer",
        "Method": "owtal_jax.localization.models.base:Method",
        "Term": "owtal_jax.core.layers.batch:Term",
        "UnknownGroup": "owtal_jax.localization.predictor:UnknownGroup",
        "default_config": "owtal_jax.localization.config:default_config",
        "evaluate": "owtal_jax.localization.evaluation:evaluate",
        "nn": "owtal_jax.nn:",
        "train_and_evaluate": "owtal_jax.localization.task:train_and_evaluate",
    },
)
