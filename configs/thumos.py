"""CELL on THUMOS-14, as in the paper.

    python -m owtal_jax.train --config=configs/thumos.py:split0

The variants are `split0` (the default), `split1`, `split2` and `closed`. The paper's average
mAP at tIoU 0.1-0.7 over the three splits is 32.3, with checkpoints chosen on the test set.
"""

from ml_collections import ConfigDict
from owtal_jax.configs import check_variant, shipped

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
This recipe needs these files. Their links are from the authors' READMEs, and are untested.
  data/Thumos14reduced/Thumos14reduced-I3D-JOINTFeatures.npy
    412 arrays of (rows, 2048) in one file: I3D's RGB then flow, a row for 16 frames at 25 a second.
    CELL (github.com/MengyuanChen21/CVPR2023-OWTAL, which also has a Baidu link) points to
      https://drive.google.com/file/d/1SFEsQNLsG8vgBbqx056L9fjA4TzVZQEu/view
    and CO2-Net to https://rpi.app.box.com/s/hf6djlgs7vnl7a2oamjt0vkrig42pwho
    W-TALC first published them, but its link is reported closed (github.com/LeonHLJ/RSKP/issues/9).
  data/Thumos14reduced/Thumos14reduced-Annotations/
    videoname.npy, segments.npy and others, for 200 training and 212 test videos.
    The folder is in the repository github.com/harlanhong/MM2021-CO2-Net.
If they are elsewhere, name their folder with --config.data.features=DIR and
--config.data.annotations=DIR. Get the class graph's sources, which `convert` does not need, with:
  python -m owtal_jax.fetch glove conceptnet"""


@shipped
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
    config.data.skip_unusable = True  # Some segments lie past the end of their video.
    config.evaluation.protocol = "snippet"
    config.evaluation.top_k = (5, 10, 20, 50, 100)
    config.evaluation.closed_set = variant == "closed"
    if variant == "closed":
        config.asmloc.length = 750  # Its own authors' length; CELL's paper uses 500.
    return config
