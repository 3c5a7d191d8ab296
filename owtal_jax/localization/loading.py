"""From what a user calls a model to a `Detector`."""

import os
from collections.abc import Sequence

from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files
from owtal_jax.core.storage.saved_model import WITH_LESSONS, SavedModel
from owtal_jax.localization import TASK
from owtal_jax.localization.detector import Detector
from owtal_jax.localization.few_shot.model import TaughtModel
from owtal_jax.localization.model import Description, Model
from owtal_jax.localization.zero_shot import model as zero_shot


def load(
    model: files.PathLike, trust: Sequence[type | str] = (), classes: Sequence[str] | None = None
) -> Detector:
    name, _, encoder = os.fspath(model).partition(":")
    is_by_name = isinstance(model, str) and name == zero_shot.NAME
    if classes is None and is_by_name and not os.path.isdir(model):
        raise InputError(f'{name} needs the names of actions, as in --classes="jump,wave".')
    if classes is None:
        return load_saved(model, trust)
    if not is_by_name:
        raise InputError(
            f"Classes are named for {zero_shot.NAME} alone. Give that as the model, or add "
            f"classes to {model} with `python -m owtal_jax.teach`."
        )
    return zero_shot.ZeroShot(classes, encoder)


def load_saved(folder: files.PathLike, trust: Sequence[type | str] = ()) -> Model | TaughtModel:
    saved = SavedModel.load(folder, TASK, Description)
    trained = Model.restore(saved, trust)
    is_taught = saved.version == WITH_LESSONS or "lessons" in saved.arrays
    is_taught |= "taught_classes" in saved.description
    return TaughtModel.restore(saved, trained) if is_taught else trained
