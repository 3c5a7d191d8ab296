"""Grounding on generated data: three actions in each video, and a sentence about each.

python -m grounding_jax.train --config=configs/demo_grounding.py
"""

from ml_collections import ConfigDict
from owtal_jax.configs import ByMethod, shipped

from grounding_jax import default_config


@shipped
def get_config() -> ConfigDict:
    config = default_config()
    config.method = "denet_span"
    config.data.generated = True
    config.train.steps = ByMethod(config, {"denet": 600, "denet_span": 200})
    config.train.batch_size = 16
    config.selection.every = 100
    config.language.required = False
    config.language.max_words = 8
    config.span.width = 24
    config.span.members = 1
    config.span.blocks = 1
    config.span.context_rows = 32
    config.denet.max_rows = 32
    config.denet.width = 32
    config.denet.blocks = 1
    config.denet.kernel_width = 5
    config.denet.multi_stride = 2
    config.denet.dropout = 0.1
    config.denet.learning_rate = 5e-3
    config.denet.cosine_decay = True
    return config
