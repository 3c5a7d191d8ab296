"""Your own videos and sentences, with a model small enough to train in minutes on a laptop.

python -m grounding_jax.train --config=configs/custom_grounding.py \\
    --config.data.features=features/ --config.data.annotations=train.jsonl \\
    --config.data.test_annotations=test.jsonl
"""

from ml_collections import ConfigDict
from owtal_jax.configs import ByMethod

from grounding_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.method = "denet_span"
    config.train.steps = ByMethod(config, {"denet": 2400})
    config.train.checkpoint_every = 500
    config.selection.every = 200
    config.language.required = False
    config.language.max_words = 16
    config.denet.width = 48
    config.denet.blocks = 2
    config.denet.max_rows = 48
    config.denet.kernel_width = 3
    config.denet.crop = 0.9
    config.denet.multi_stride = 4
    config.denet.learning_rate = 5e-3
    config.denet.dropout = 0.1
    config.denet.cosine_decay = True
    return config
