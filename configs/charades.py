"""DeNet on Charades-STA, as in the paper.

    python -m grounding_jax.train --config=configs/charades.py

The paper's R@1 is 59.70 at IoU 0.5 and 38.52 at 0.7. Answering one query costs up to 1.4 TFLOP,
so this recipe wants an accelerator.
"""

from ml_collections import ConfigDict
from owtal_jax.configs import shipped

from grounding_jax import default_config

HOW_TO_OBTAIN = """\
This recipe needs these files. Their links are from the authors' READMEs, and are untested.
  data/charades/charades_sta_train.txt, charades_sta_test.txt
    12,408 and 3,720 lines of `ID start end##sentence`. github.com/jiyanggao/TALL points to
      https://drive.google.com/file/d/1ZjG7wJpPSMIBYnW7BAG2u9VVEoNvFm5c/view  (train)
      https://drive.google.com/file/d/1QG4MXFkoj6JFU0YK5olTY75xTARKSW5e/view  (test)
  data/charades/Charades_v1_train.csv, Charades_v1_test.csv
    7,985 and 1,863 videos, with the columns id and length.
    They are in Charades.zip, from prior.allenai.org/projects/charades.
  data/charades/features/<video id>.npy
    (rows, 1024) of I3D that was tuned on Charades. We know of no release by DeNet's authors.
    LGI's (github.com/JonghwanMun/LGI4temporalgrounding) are features/i3d_finetuned/ in
      http://cvlab.postech.ac.kr/research/LGI/charades_data.tar.gz
Then get the language resources with: python -m owtal_jax.fetch glove tagger"""


@shipped
def get_config() -> ConfigDict:
    config = default_config()
    config.data.features = "data/charades/features"
    config.data.annotations = "data/charades/charades_sta_train.txt"
    config.data.test_annotations = "data/charades/charades_sta_test.txt"
    config.data.durations = [f"data/charades/Charades_v1_{part}.csv" for part in ("train", "test")]
    config.data.how_to_obtain = HOW_TO_OBTAIN
    config.data.scale = 1.0
    config.data.skip_unusable = True  # Four training moments are reversed.
    config.language.max_words = 10
    return config
