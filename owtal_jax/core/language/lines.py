"""Streaming the lines of a large UTF-8 file: plain, gzipped or in a zip archive."""

import codecs
import contextlib
import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from owtal_jax.core import progress
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage.files import PathLike, check_stored

GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGIC = b"PK\x03\x04"
_BLOCK_BYTES = 1 << 20


def read_lines(path: PathLike) -> Iterator[bytes]:
    """Yields undecoded lines. The packing is told from the content, as browsers unpack .gz."""
    check_stored(path)
    title = f"Reading {os.path.basename(path)}"
    try:
        with (
            open(path, "rb") as file,
            _unpacked(file, path) as stream,
            progress.Task(title, "B", os.path.getsize(path)) as task,
        ):
            # Not a text stream: one bad byte in a line that nobody wants would refuse the file.
            block = stream.read(_BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
            if b"\0" in block:
                raise InputError(f"{path} is binary or UTF-16. Give the UTF-8 text version.")
            while block:
                yield from (block + stream.readline()).splitlines()
                task.reach(file.tell())
                block = stream.read(_BLOCK_BYTES)
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or cut short. Delete it and get it again.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error


def _unpacked(
    file: io.BufferedReader, path: PathLike
) -> contextlib.AbstractContextManager[IO[bytes] | gzip.GzipFile]:
    head = file.peek(len(ZIP_MAGIC))
    if head.startswith(GZIP_MAGIC):
        return gzip.GzipFile(fileobj=file)
    if not head.startswith(ZIP_MAGIC):
        return contextlib.nullcontext(file)
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    # GloVe's archives hold several widths; both papers use 300.
    chosen = names if len(names) == 1 else [name for name in names if ".300d." in name]
    if len(chosen) != 1:
        raise InputError(f"{path} holds {some(names) or 'nothing'}. Unzip it and name one file.")
    return archive.open(chosen[0])
