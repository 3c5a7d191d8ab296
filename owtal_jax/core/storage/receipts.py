"""Checksums of the results that we wrote, which tell them from files that a user has edited.

People correct predictions and keep them as labels. A CSV or a subtitle track has no room for a
checksum of its own, so these lie in the cache.
"""

import contextlib
import hashlib
import logging
import os
import pathlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from etils import epath

from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files, guards

logger = logging.getLogger(__name__)


def report_writer(
    path: files.PathLike, writer: Callable[..., None], inputs: Sequence[files.PathLike | None]
) -> Callable[..., None]:
    """The writer, bound to a --report that replaces no input and nothing of the user's."""
    if not (name := str(path)).lower().endswith((".html", ".htm")):
        raise InputError(f"--report={name} must end in .html.")
    guards.check_output(name, map(str, filter(None, inputs)), "--report")
    return guarded(lambda _: False, "--report", name, writer)


def guarded(
    looks_ours: Callable[[epath.Path], bool], flag: str, path: str, writer: Callable[..., None]
) -> Callable[..., None]:
    """The writer, bound to a path that is checked now, and again once the work is done."""

    def check() -> None:
        if not is_replaceable(path, looks_ours):
            raise InputError(
                f"{flag} would overwrite {path}, which is not known to be an unedited result of "
                "owtal-jax. Give another name, or delete the file."
            )

    def write(*results: Any) -> None:
        check()
        with issuing(path):
            writer(path, *results)

    check()
    return write


def is_replaceable(
    path: files.PathLike, looks_ours: Callable[[epath.Path], bool], source: str = ""
) -> bool:
    """Whether the path is free, or holds what we wrote from this source and nothing else.

    Args:
        looks_ours: Judges a file that has no receipt, as it was written on another machine.
        source: Identifies the input, for a file whose name the user did not choose.
    """
    if not (file := files.open_path(path)).exists():
        return True
    if file.is_dir() or files.is_stream(file):
        return False
    if not file.stat().length:
        return True
    try:
        receipt = _receipt(file).read_text()
    except OSError:
        return looks_ours(file)
    return receipt == _contents(file, source)


@contextlib.contextmanager
def issuing(path: files.PathLike, source: str = "") -> Iterator[None]:
    """Keeps a receipt for what the block writes to the path, if the cache can hold one."""
    file = files.open_path(path)
    is_unvouched = file.exists() and file.stat().length and not os.path.exists(_receipt(file))
    with contextlib.suppress(OSError):  # After a kill, the old receipt would disown the new file.
        _receipt(file).unlink()
    with _backed_up(file) if is_unvouched else contextlib.nullcontext():
        yield
    with contextlib.suppress(OSError, InputError):
        files.write_text(_receipt(file), _contents(file, source))


@contextlib.contextmanager
def _backed_up(file: epath.Path) -> Iterator[None]:
    """Keeps a copy if the block changes the file: without a receipt, an edit does not show."""
    before = _contents(file, "")
    copy = file.parent / f".{files.clipped(file.name, 200)}.{before[:8]}.replaced"
    with files.replacing(copy) as partial:
        file.copy(partial)
    try:
        yield
    finally:
        if _contents(file, "") == before:
            copy.unlink()
        else:
            logger.warning("%s may have been edited, so what it held is kept as %s.", file, copy)


def _receipt(file: epath.Path) -> pathlib.Path:
    return files.cache_dir() / "receipts" / files.digest(os.fsencode(guards.resolved(file)), 32)


def _contents(file: epath.Path, source: str) -> str:
    digest = hashlib.sha256(source.encode())
    with file.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
