"""Downloading one packed file, whole or not at all."""

import contextlib
import http.client
import pathlib
import signal
import sys
import threading
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator

from owtal_jax.core.errors import InputError
from owtal_jax.core.language.lines import GZIP_MAGIC, ZIP_MAGIC, progress_bar, read_lines
from owtal_jax.core.storage import files

_TIMEOUT_S = 60
_BLOCK_BYTES = 1 << 16
_REMEDY = "Try again, or name a mirror with --url."


def download(url: str, target: pathlib.Path) -> None:
    """Saves a zip or gzip file. `target` appears only once all of it has arrived."""
    with cleanup_on_sigterm(), files.replacing(target) as partial:
        with open(partial, "wb") as file:
            for block in _blocks(url, target.name):
                file.write(block)
        if not _is_whole(pathlib.Path(partial)):
            raise InputError(f"{url} sent a damaged or incomplete file. {_REMEDY}")


def _blocks(url: str, name: str) -> Iterator[bytes]:
    if not url.lower().startswith(("http://", "https://")):
        raise InputError(f"{url} is not a web address. It must start with https:// or http://.")
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_S) as response:
            expected, received = response.length, 0
            block = response.read(len(ZIP_MAGIC))
            if not block.startswith((GZIP_MAGIC, ZIP_MAGIC)):
                raise InputError(
                    f"{url} sent something other than {name}, such as a web page. {_REMEDY}"
                )
            with progress_bar(name, expected) as bar:
                while block:
                    yield block
                    received += len(block)
                    bar.update(len(block))
                    block = response.read(_BLOCK_BYTES)
    except InputError:
        raise
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        raise InputError(f"{url} could not be downloaded: {reason}. {_REMEDY}") from error
    if expected is not None and received != expected:
        raise InputError(f"{url} stopped after {received:,} of {expected:,} bytes. {_REMEDY}")


def _is_whole(path: pathlib.Path) -> bool:
    """Checks the archive's own checksums, since a server need not state the length."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is None
        for _ in read_lines(path):
            pass
    except (InputError, EOFError, zlib.error, zipfile.BadZipFile):
        return False
    return True


@contextlib.contextmanager
def cleanup_on_sigterm() -> Iterator[None]:
    """By default SIGTERM skips `finally` blocks, which would leave the partial file behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
