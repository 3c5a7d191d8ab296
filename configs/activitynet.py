"""CELL trained on a THUMOS-14 split and tested on ActivityNet-1.3, where every action is unknown.

    python -m owtal_jax.train --config=configs/activitynet.py:split0

The paper's mAP over tIoU 0.5-0.95 is 18.9, as the mean of `split0`, `split1` and `split2`.
"""

from ml_collections import ConfigDict
from owtal_jax.configs import check_variant, shipped, thumos

SPLITS = thumos.SPLITS

# A reconstruction by meaning: the paper drops 14 classes that THUMOS-14 shares, but names none.
# "Playing beach volleyball", "Layup drill in basketball" and "Disc dog" are also plausible.
OVERLAP = (
    "Clean and jerk",
    "Cricket",
    "Discus throw",
    "Hammer throw",
    "High jump",
    "Javelin throw",
    "Long jump",
    "Plataform diving",
    "Playing pool",
    "Pole vault",
    "Shot put",
    "Springboard diving",
    "Tennis serve with ball bouncing",
    "Volleyball",
)

HOW_TO_OBTAIN = """
It also needs:
  data/activitynet/activity_net.v1-3.min.json
    ActivityNet-1.3's annotations, with 4,926 validation videos. The file is in the repository
    github.com/activitynet/ActivityNet, under Evaluation/data/.
  data/activitynet/features/<video id>.npy
    (rows, 2048) for each validation video, made as THUMOS-14's were. Missing videos are skipped.
    CELL's authors publish none. ASM-Loc, this recipe's backbone, uses those of ACM-Net
    (github.com/ispc-lab/ACM-Net, which also has a Baidu link). Take the 4,427 in their test/:
      https://drive.google.com/drive/folders/1B1srfie2UWKwaC4-7bo6UItmJoESCUq3"""


@shipped
def get_config(variant: str = "split0") -> ConfigDict:
    check_variant(variant, SPLITS)
    config = thumos.get_config(variant)
    config.backbone = "asmloc"
    config.asmloc.test_length = 160
    config.data.test_features = "data/activitynet/features"
    config.data.test_annotations = "data/activitynet/activity_net.v1-3.min.json"
    config.data.how_to_obtain += HOW_TO_OBTAIN
    config.data.test_subsets = "validation"
    config.data.skip_missing = True
    config.data.unlisted = "skip"
    config.evaluation.exclude = OVERLAP
    config.evaluation.protocol = "seconds"
    config.evaluation.tiou = tuple(n / 20 for n in range(10, 20))
    config.evaluation.top_k = (1, 3, 5)
    return config
