"""Pages from Jinja templates. Each is one file that loads nothing from the network."""

import functools
import importlib.resources
import math
import shlex
from typing import TYPE_CHECKING, Any

from owtal_jax.core.presentation import charts
from owtal_jax.core.storage import files

if TYPE_CHECKING:
    import jinja2


def write_page(
    path: files.PathLike, template: str, package: str = __package__, **context: Any
) -> None:
    """Renders a template from the `templates` folder of `package`."""
    page = environment(package).get_template(template).render(context)
    # A file name that is not UTF-8 arrives with surrogates, which cannot be written.
    files.write_bytes(path, page.encode(errors="replace"))


@functools.cache
def environment(package: str = __package__) -> "jinja2.Environment":
    """Finds the package's templates and the shared ones, and escapes every value put in them."""
    import jinja2  # Slow to import, and most commands write no page.

    pages = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    pages.globals.update(charts=charts, asset=_asset)
    pages.filters.update(clip=_clip, number=format, percent="{:.2%}".format, quoted=shlex.quote)
    pages.tests.update(finite=math.isfinite, changing=charts.is_changing)
    pages.policies["json.dumps_kwargs"] = {"allow_nan": False}
    return pages


def _asset(name: str) -> str:
    """A style sheet or script as it is; `include` would read its braces as Jinja's."""
    return (importlib.resources.files(__package__) / "templates" / name).read_text("utf-8")


def _clip(value: object, limit: int = 120) -> str:
    text = str(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"
