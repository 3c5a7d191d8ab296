"""Rewrites the tables of docs/settings.md from the options dataclasses.

    python scripts/settings_page.py

A setting's meaning is its line in the `Attributes:` section of its class's docstring.
"""

import dataclasses
import pathlib
from collections.abc import Iterator
from typing import Any

import docstring_parser

from grounding_jax.grounding import config as grounding
from owtal_jax.localization import config as localization

PAGE = pathlib.Path(__file__).parents[1] / "docs/settings.md"
MARKER = "<!-- scripts/settings_page.py writes the rest. -->\n"
HEADER = "| Key | Default (limits, or other choices) | Meaning |\n|---|---|---|\n"
SIGNS = {"at_least": "≥", "above": ">", "below": "<"}


def spelt(value: Any) -> str:
    """A value as it is typed after `--config.KEY=`."""
    if isinstance(value, tuple):
        return ",".join(map(spelt, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def default_and_limits(field: dataclasses.Field[Any]) -> str:
    limits = [
        f"{sign}{n}" for key, sign in SIGNS.items() if (n := field.metadata.get(key)) is not None
    ]
    limits += [choice for choice in field.metadata.get("choices", ()) if choice != field.default]
    return f"{spelt(field.default)} ({', '.join(limits)})".removesuffix(" ()").strip()


def rows(sections: dict[str, type]) -> Iterator[str]:
    for section, options in sections.items():
        meanings = {
            entry.arg_name: " ".join(entry.description.split())
            for kind in reversed(options.__mro__)
            for entry in docstring_parser.google.parse(kind.__doc__).params
        }
        for field in dataclasses.fields(options):
            key, meaning = f"{section}.{field.name}", meanings[field.name]
            yield f"| `{key}` | {default_and_limits(field)} | {meaning} |\n"


def page() -> str:
    actions, moments = list(rows(localization.all_sections())), list(rows(grounding.all_sections()))
    tables = {
        "Both tasks": [row for row in actions if row in moments],
        "Localization": [row for row in actions if row not in moments],
        "Grounding": [row for row in moments if row not in actions],
    }
    text = PAGE.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER
    for title, table in tables.items():
        text += f"\n## {title}\n\n{HEADER}{''.join(table)}"
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
