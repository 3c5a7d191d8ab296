"""A saved model's model.json.

Version 2 added taught classes and 3 the features' `offset_s`. Up to 3, a model was written in the
lowest version that held it, and left out what it did not use.
"""

from typing import Any


def upgrade_model(stored: dict[str, Any]) -> dict[str, Any]:
    """The contents of a model.json, as the newest version has them."""
    if stored["format_version"] <= 3 and isinstance(stored.get("features"), dict):
        unused: dict[str, Any] = {"extractor": None, "offset_s": 0.0, "magnitudes": []}
        stored = {"decoding": {}} | stored | {"features": unused | stored["features"]}
    return stored
