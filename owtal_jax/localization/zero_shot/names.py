"""Names of actions: the user's, checked, and our list of everyday ones."""

import functools
import importlib.resources
import os
import tomllib
from collections.abc import Iterable, Sequence

from owtal_jax.core.annotations.ids import letters
from owtal_jax.core.annotations.records import UNKNOWN
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

MAX_NAMES = 5000


@functools.cache
def everyday() -> tuple[str, ...]:
    text = (importlib.resources.files(__package__) / "everyday_actions.toml").read_text("utf-8")
    return tuple(name for theme in tomllib.loads(text).values() for name in theme)


def checked(names: Iterable[str], what: str) -> tuple[str, ...]:
    """Without surrounding spaces. Names that differ only in case or punctuation are repeats."""
    if isinstance(names, str):
        raise InputError(f"{what} is the single text {names[:60]!r}. Give a list of names.")
    seen: dict[str, str] = {}
    for number, name in enumerate(names, 1):
        if number > MAX_NAMES:
            raise InputError(f"{what} has more than {MAX_NAMES:,} names. Give fewer.")
        if not isinstance(name, str) or not (key := letters(name)):
            raise InputError(f"{what} has an empty name, {name!r}, at place {number}. Remove it.")
        if not name.strip().isprintable():
            raise InputError(f"{what} has {name[:60]!r}, which is not one line of plain text.")
        if key == UNKNOWN:
            raise InputError(f"{what} has {name!r}, which stands for no class. Use another name.")
        if key in seen:
            raise InputError(f"{what} repeats {seen[key]!r} as {name!r}. Give it once.")
        seen[key] = name.strip()
    if not seen:
        raise InputError(f"{what} is empty. Name at least one action.")
    return tuple(seen.values())


def from_flag(text: str | None, flag: str) -> tuple[str, ...] | None:
    """Names between commas, or a .txt file with one on each line."""
    if text is None:
        return None
    if text.lower().endswith(".txt"):
        return checked(filter(str.strip, files.read_text(text).split("\n")), text)
    if os.path.isfile(text) or text.lower().endswith((".csv", ".tsv", ".xlsx", ".json")):
        raise InputError(f"{flag}={text} is a file. Save it as .txt, with one name on each line.")
    if ";" in text:  # As between a video's tags. It would be read as one long name.
        raise InputError(f"{flag}={text[:60]} has a semicolon. Put commas between the names.")
    return checked(text.split(","), flag)


def as_words(names: Sequence[str]) -> list[str]:
    """As a text tower should read them: `jump_rope` is two words."""
    return [" ".join(name.replace("_", " ").split()) for name in names]
