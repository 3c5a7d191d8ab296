"""Says a thing about a user's files once, however often they are listed or read."""

import logging
import pathlib
from collections.abc import Hashable, Iterable

from owtal_jax.core.errors import counted, some

logger = logging.getLogger(__name__)

_said: set[Hashable] = set()


def once(about: Hashable, message: str) -> None:
    """Warns, unless this process has done so about the same thing."""
    if about not in _said:
        _said.add(about)
        logger.warning("%s", message)


def left_out(folder: pathlib.Path, files: Iterable[pathlib.Path], why: str) -> None:
    """Names those of a folder's unused files that have not been named yet."""
    if not (new := [file for file in files if file not in _said]):
        return
    _said.update(new)
    # One of each extension comes first, so that a thousand pictures do not hide a video.
    kinds = {file.suffix.lower(): file for file in reversed(new)}
    listed = dict.fromkeys([*sorted(kinds.values()), *new])
    names = some((file.relative_to(folder) for file in listed), min(max(len(kinds), 5), 20))
    names = names.encode(errors="backslashreplace").decode()  # Some may not be UTF-8.
    logger.warning("%s: left out %s, %s: %s.", folder, counted(len(new), "file"), why, names)
