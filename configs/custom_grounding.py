"""Your own videos and sentences, with a model small enough to train in minutes on a laptop.

python -m grounding_jax.train --config=configs/custom_grounding.py \\
    --config.data.features=features/ --config.data.annotations=train.jsonl \\
    --config.data.test_annotations=test.jsonl

`custom_grounding:diverse` is a DeNet whose centroids cover more without the help of
`denet.cover`, but it learns less from features that tell the actions apart.
"""

from ml_collections import ConfigDict
from owtal_jax.configs import ByMethod, check_variant, shipped

from grounding_jax import default_config


@shipped
def get_config(variant: str = "") -> ConfigDict:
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
    config.denet.cover = not variant
    if variant:
        check_variant(variant, ["diverse"])
        config.method = "denet"
        config.train.steps = 1200
        config.denet.change = True
        config.denet.dropout = 0.5
        config.denet.feature_dropout = 0.7
        config.denet.word_dropout = 0.3
        config.denet.whole_every = 2
        config.denet.multi_stride = 8
        config.denet.train_samples = 16
        config.denet.deviation = 1.5
        config.denet.anchor = True
        config.denet.judge_all = True
    return config
