"""Your own videos, with a model small enough to train in minutes on a laptop.

python -m owtal_jax.train --config=configs/custom.py \\
    --config.data.features=features/ --config.data.annotations=annotations.json
"""

from ml_collections import ConfigDict
from owtal_jax.configs import shipped

from owtal_jax import default_config


@shipped
def get_config() -> ConfigDict:
    config = default_config()
    config.method = "exemplar"
    config.data.supervision = "auto"
    config.data.use_rejections = True
    config.train.steps = 1500
    config.train.checkpoint_every = 500
    config.snippet.augment = config.snippet.viterbi = True
    for fitted_to_the_labels in ("teacher_steps", "pool", "depth", "exclusive"):
        config.snippet[fitted_to_the_labels] = None
    # The rest sizes the papers' methods, for --config.method=cell and the tables.
    config.language.required = False
    config.co2net.length = None
    config.co2net.max_stream_width = 128
    config.co2net.attention_width = 64
    config.co2net.fused_width = 128
    config.co2net.learning_rate = 3e-4
    config.co2net.dropout = 0.5
    config.co2net.class_threshold = 0.1
    config.asmloc.length = None
    config.asmloc.width = 64
    config.asmloc.heads = 2
    config.asmloc.max_segments = 32
    config.asmloc.learning_rate = 1e-3
    config.asmloc.dropout = 0.5
    # Its authors' values for ActivityNet. Those for THUMOS-14 need a third of a video to be idle.
    config.asmloc.stage_shares = (1, 1)
    config.asmloc.action_divisor = 2
    config.asmloc.background_divisor = 10
    config.asmloc.action_weight = 5.0
    config.asmloc.class_threshold = 0.1
    config.cell.node_width = 64
    return config
