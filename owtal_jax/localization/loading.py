"""From what a user calls a model to a `Detector`."""

import os
from collections.abc import Sequence

from owtal_jax.core.errors import InputError
from owtal_jax.core.retrieval.dual_encoder import ZERO_SHOT, zero_shot_encoder
from owtal_jax.core.storage import files
from owtal_jax.core.storage.saved_model import SavedModel
from owtal_jax.localization import TASK
from owtal_jax.localization.detector import Detector
from owtal_jax.localization.few_shot.model import TaughtModel
from owtal_jax.localization.model import Description, Model
from owtal_jax.localization.zero_shot.model import ZeroShot


def load(
    model: files.PathLike, trust: Sequence[type | str] = (), classes: Sequence[str] | None = None
) -> Detector:
    encoder = zero_shot_encoder(model)
    if classes is None and encoder and not os.path.isdir(model):
        raise InputError(f'{ZERO_SHOT} needs the names of actions, as in --classes="jump,wave".')
    if classes is None:
        return load_saved(model, trust)
    if not encoder:
        raise InputError(
            f"Classes are named for {ZERO_SHOT} alone. Give that as the model, or add "
            f"classes to {model} with `python -m owtal_jax.teach`."
        )
    return ZeroShot(classes, encoder)


def load_saved(folder: files.PathLike, trust: Sequence[type | str] = ()) -> Model | TaughtModel:
    saved = SavedModel.load(folder, TASK, Description)
    trained = Model.restore(saved, trust)
    is_taught = "lessons" in saved.arrays or "taught_classes" in saved.description
    return TaughtModel.restore(saved, trained) if is_taught else trained
