"""Downloading one packed file, whole or not at all."""

import contextlib
import pathlib
import signal
import sys
import threading
import zipfile
import zlib
from collections.abc import Iterator

from owtal_jax.core.errors import InputError
from owtal_jax.core.language.lines import GZIP_MAGIC, ZIP_MAGIC, read_lines
from owtal_jax.core.storage import files

_REMEDY = "Try again, or name a mirror with --url."


def download(url: str, target: pathlib.Path) -> None:
    """Saves a zip or gzip file. `target` appears only once all of it has arrived."""
    import pooch
    import requests

    if not url.lower().startswith(("http://", "https://")):
        raise InputError(f"{url} is not a web address. It must start with https:// or http://.")
    # Some servers call a .gz file's packing its encoding, and `requests` would then unpack it.
    as_stored = {"response": lambda reply, **_: reply.raw.headers.discard("Content-Encoding")}
    options = {"timeout": 60, "headers": {"Accept-Encoding": "identity"}, "hooks": as_stored}
    # Not `pooch.retrieve`, which leaves a file that only its owner can read in a shared cache.
    save = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 16, **options)
    with cleanup_on_sigterm(), files.replacing(target) as partial:
        try:
            save(url, str(partial), None)
        except requests.exceptions.ChunkedEncodingError as error:
            raise InputError(f"{url} stopped after a part of the file. {_REMEDY}") from error
        except (requests.RequestException, ValueError) as error:
            raise InputError(f"{url} could not be downloaded: {_root(error)}. {_REMEDY}") from error
        with partial.open("rb") as file:
            if not file.read(len(ZIP_MAGIC)).startswith((GZIP_MAGIC, ZIP_MAGIC)):
                raise InputError(
                    f"{url} sent something other than {target.name}, such as a web page. {_REMEDY}"
                )
        if not _is_whole(pathlib.Path(partial)):
            raise InputError(f"{url} sent a damaged or incomplete file. {_REMEDY}")


def _root(error: BaseException) -> BaseException:
    """The first cause, such as "Connection refused", which `requests` wraps three times."""
    return _root(error.__context__) if isinstance(error.__context__, Exception) else error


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
