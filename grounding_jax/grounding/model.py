"""A trained grounding model, stored and loaded."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from grounding_jax.grounding import TASK, models
from grounding_jax.grounding.models.base import Method
from grounding_jax.grounding.models.sentences import Language
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.layers.batch import Variables
from owtal_jax.core.storage import files
from owtal_jax.core.storage.saved_model import SavedModel


def build_method(method: tuple[str, Any]) -> Method:
    return models.METHODS.configured(method[0])(method[1])


@dataclasses.dataclass(frozen=True)
class Model:
    """All that prediction needs. `notes` tell of any stand-ins and generated data behind it."""

    name: str
    method: Method
    features: FeatureSpec
    language: Language
    variables: Variables
    notes: tuple[str, ...] = ()

    def description(self) -> dict[str, Any]:
        return {
            "method": {"name": self.name, "options": dataclasses.asdict(self.method.options)},
            "features": self.features.description(),
            "language": self.language.description(),
            "notes": self.notes,
        }

    def save(self, folder: files.PathLike) -> None:
        arrays = {"network0": self.variables, "features": self.features.arrays()}
        SavedModel(TASK, self.description(), arrays | self.language.arrays()).save(folder)

    @classmethod
    def load(cls, folder: files.PathLike, trust: Sequence[type | str] = ()) -> "Model":
        with SavedModel.open(folder, TASK) as (stored, arrays):
            return cls(
                name=stored["method"]["name"],
                method=models.METHODS.restore(stored["method"], trust),
                features=FeatureSpec.restore(stored["features"], arrays["features"]),
                language=Language.restore(stored["language"], arrays),
                variables=arrays["network0"],
                notes=tuple(stored["notes"]),
            )
