"""The page around the charts: one file that loads nothing and runs no script."""

import importlib.resources
from collections.abc import Iterator, Mapping, Sequence

from owtal_jax.core.presentation.report.markup import Html, caption, clip, tag

MAX_TABLE_ROWS = 500
MAX_SETTING_CHARS = 1000

_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<link rel="icon" href="data:,">'  # Or the browser asks the server for one.
)


def page(
    title: str, notes: Sequence[str], sections: Sequence[Html], settings: Mapping[str, object]
) -> str:
    """The whole document: the notes at the top, then the sections, then the settings folded."""
    body = [tag("h1", title)]
    if notes:
        body.append(tag("ul", *(tag("li", note) for note in notes), class_="notes"))
    body += sections
    if settings:
        listing = table(["Setting", "Value"], list(_flatten(settings)))
        body.append(tag("details", tag("summary", "Settings"), listing))
    return document(title, body)


def document(title: str, body: Sequence[Html], more_style: str = "") -> str:
    style = importlib.resources.files(__package__).joinpath("style.css").read_text("utf-8")
    head = tag("head", _HEAD, tag("title", title), tag("style", Html(style + more_style)))
    root = tag("html", head, tag("body", tag("main", *body)), lang="en")
    # A file name that is not UTF-8 arrives with surrogates, which cannot be written.
    return f"<!doctype html>\n{root}\n".encode(errors="replace").decode()


def section(title: str, *parts: Html) -> Html:
    return tag("section", tag("h2", title), *parts)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], headline: bool = False) -> Html:
    """The first column names the rows; the others are aligned as numbers."""
    head = tag("thead", tag("tr", *(tag("th", name, scope="col") for name in header)))
    lines = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows[:MAX_TABLE_ROWS])
    parts = [tag("table", head, tag("tbody", *lines))]
    if len(rows) > MAX_TABLE_ROWS:
        parts.append(caption(f"The first {MAX_TABLE_ROWS} of {len(rows):,} rows."))
    return tag("div", *parts, class_="table headline" if headline else "table")


def _flatten(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", clip(str(value), MAX_SETTING_CHARS)
