"""DeNet on ActivityNet Captions, tested on both validation sets together as in the paper.

    python -m grounding_jax.train --config=configs/activitynet_captions.py

The paper's R@1 is 61.93 at IoU 0.3 and 43.79 at 0.5. This recipe wants an accelerator.
"""

from ml_collections import ConfigDict
from owtal_jax.configs import shipped

from grounding_jax import default_config

FOLDER = "data/activitynet_captions"

HOW_TO_OBTAIN = f"""\
This recipe needs these files. Their links are from the authors' repositories, and are untested.
  {FOLDER}/train.json, val_1.json, val_2.json
    10,009, 4,917 and 4,885 videos, each with its duration, timestamps and sentences. They are in
      https://cs.stanford.edu/people/ranjaykrishna/densevid/captions.zip
  {FOLDER}/sub_activitynet_v1-3.c3d.hdf5
    The ActivityNet challenge's C3D features: v_<video id>/c3d_features, each (rows, 500).
    No official source is known to work: the challenge's links are reported dead
    (github.com/activitynet/ActivityNet/issues/94 and /99). 2D-TAN (github.com/microsoft/VideoX,
    which also has a Dropbox link) points to a copy of its features at
      https://rochester.box.com/s/8znalh6y5e82oml2lr7to8s6ntab6mav
    If you get one .npy file for each video, name their folder with --config.data.features=DIR.
Then get the language resources with: python -m owtal_jax.fetch glove tagger"""


@shipped
def get_config() -> ConfigDict:
    config = default_config()
    config.data.features = f"{FOLDER}/sub_activitynet_v1-3.c3d.hdf5"
    config.data.annotations = f"{FOLDER}/train.json"
    config.data.test_annotations = (f"{FOLDER}/val_1.json", f"{FOLDER}/val_2.json")
    config.data.how_to_obtain = HOW_TO_OBTAIN
    config.data.scale = 1.0
    config.denet.blocks = 4
    config.evaluation.beta = 0.4
    config.data.skip_missing = True
    config.data.skip_unusable = True  # A few moments are empty or reversed.
    return config
