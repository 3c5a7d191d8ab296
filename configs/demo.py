"""Localization on generated data: five known actions, and two that training never sees.

python -m owtal_jax.train --config=configs/demo.py
"""

from ml_collections import ConfigDict
from owtal_jax.configs import custom, shipped


@shipped
def get_config() -> ConfigDict:
    config = custom.get_config()
    config.data.generated = True
    config.data.streams = 2
    config.data.unknown = ("climb", "dance")
    config.train.steps = 600
    config.calibration.held_out = 0.2
    config.co2net.attention_width = 32
    config.co2net.fused_width = 64
    config.co2net.learning_rate = 1e-3
    config.co2net.class_threshold = 0.2
    config.cell.node_width = 32
    config.cell.refresh_every = 200
    return config
