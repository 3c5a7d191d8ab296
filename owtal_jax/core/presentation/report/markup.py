"""HTML built so that text is escaped unless it is already markup."""

import html
from collections.abc import Iterable, Sequence

MAX_LABEL_CHARS = 120


class Html(str):
    """Markup that is safe to embed as it is."""


def tag(name: str, *children: object, **attributes: object) -> Html:
    """An element. `class_` is written `class`, and `aria_label` is written `aria-label`."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
    )
    return Html(f"<{name}{written}>{join(children)}</{name}>")


def join(parts: Iterable[object]) -> Html:
    return Html("".join(p if isinstance(p, Html) else html.escape(str(p)) for p in parts))


def clip(text: str, limit: int = MAX_LABEL_CHARS) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def percent(fraction: float) -> str:
    return f"{100 * fraction:.2f}%"


def caption(text: str) -> Html:
    return tag("p", text, class_="caption")


def legend(entries: Sequence[tuple[str, str]]) -> Html:
    """A swatch for each (tone, meaning)."""
    keys = (tag("span", tag("i", class_=tone), meaning) for tone, meaning in entries)
    return tag("p", *keys, class_="legend")
