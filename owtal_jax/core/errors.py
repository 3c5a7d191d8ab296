"""Errors for a user's mistakes, and helpers for wording them."""

import difflib
from collections.abc import Callable, Iterable
from typing import Any


class InputError(ValueError):
    """A mistake in the user's files or settings.

    The message names the file, the entry and the remedy. Commands print it and exit with 2.
    """


class EmptyVideoError(InputError):
    """A video with no rows, which a caller may skip and count."""


def some(names: Iterable[object], limit: int = 5, show: Callable[[Any], str] = str) -> str:
    """Lists the first few names and counts the rest."""
    listed = list(names)
    shown = ", ".join(map(show, listed[:limit]))
    return shown if len(listed) <= limit else f"{shown} and {len(listed) - limit} more"


def counted(number: int, noun: str) -> str:
    """As in "1 video" and "1,200 videos"."""
    return f"{number:,} {noun}" + "s" * (number != 1)


def suggest(name: str, options: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists the valid ones."""
    by_folded = {option.casefold(): option for option in sorted(options)}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from: {some(by_folded.values(), 20)}." if by_folded else "There are none."
