"""The record in a file of extracted features.

Version 2 added the crop and the frames' times. In version 1, a mirrored video was seen upside
down, and one that lacked up to 5% of its length passed. All others' features are the same.
"""

from typing import Any


def upgrade_features(stored: dict[str, Any]) -> dict[str, Any]:
    """The contents of an extraction.json, as the newest version has them."""
    return stored | {"is_vetted": False} if stored["format_version"] == 1 else stored
