"""CELL on THUMOS-14, as in the paper.

    python -m owtal_jax.train --config=configs/thumos.py:split0

The variants are `split0` (the default), `split1`, `split2` and `closed`. The paper's average
mAP at tIoU 0.1-0.7 over the three splits is 32.3, with checkpoints chosen on the test set.
"""

from ml_collections import ConfigDict
from owtal_jax.configs import check_variant

from owtal_jax import default_config

# OpenTAL's first three splits, which CELL uses.
UNKNOWN = {
    "split0": ("CleanAndJerk", "CliffDiving", "Diving", "LongJump", "SoccerPenalty"),
    "split1": ("CliffDiving", "CricketBowling", "Diving", "HammerThrow", "JavelinThrow"),
    "split2": ("CricketShot", "JavelinThrow", "LongJump", "PoleVault", "Shotput"),
    "closed": (),
}
SPLITS = ("split0", "split1", "split2")  # What `tables` averages over.

HOW_TO_OBTAIN = """\
This recipe needs the Thumos14reduced I3D features and annotations, which W-TALC published
(github.com/sujoyp/wtalc-pytorch) and CO2-Net and CELL use. Put them here:
  data/Thumos14reduced/Thumos14reduced-I3D-JOINTFeatures.npy
  data/Thumos14reduced/Thumos14reduced-Annotations/  (videoname.npy, segments.npy, ...)
or name their folder with --config.data.features=DIR --config.data.annotations=DIR.
Then get the class graph's sources with: python -m owtal_jax.fetch glove conceptnet"""


def get_config(variant: str = "split0") -> ConfigDict:
    check_variant(variant, list(UNKNOWN))
    config = default_config()
    config.data.features = config.data.annotations = "data/Thumos14reduced"
    config.data.how_to_obtain = HOW_TO_OBTAIN
    config.data.train_subsets = "validation"
    config.data.stride_s = 0.64  # 16 frames at 25 frames a second.
    config.data.streams = 2
    config.data.scale = 1.0
    config.data.unknown = UNKNOWN[variant]
    config.data.keep_mixed = True
    config.data.skip_missing = False
    config.evaluation.protocol = "snippet"
    config.evaluation.top_k = (5, 10, 20, 50, 100)
    config.evaluation.closed_set = variant == "closed"
    if variant == "closed":
        config.asmloc.length = 750  # Its own authors' length; CELL's paper uses 500.
    return config
