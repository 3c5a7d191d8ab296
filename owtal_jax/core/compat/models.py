"""A saved model's model.json."""

from typing import Any


def upgrade_model(stored: dict[str, Any]) -> dict[str, Any]:
    """The contents of a model.json of any released version, as the newest has them.

    Version 2 added `taught_classes` and 3 `features.offset_s`, which a model has only if it
    uses them. So the earlier ones are valid as they are.
    """
    return stored | {"format_version": max(stored["format_version"], 3)}
