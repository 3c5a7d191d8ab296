"""Reading text as people save it, and writing files whole or not at all."""

import collections
import contextlib
import functools
import hashlib
import importlib.util
import json
import logging
import os
import pathlib
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epath
from etils.epath import gpath

from owtal_jax.core.errors import InputError

PathLike = str | os.PathLike[str]

PARTIAL_FILES = ".*.????????.partial"  # What `replacing` leaves behind when it is killed.
MAX_TEXT_BYTES = 1 << 30
MAX_NAME_BYTES = 255  # Of one file's name, on the usual file systems.

_MAX_PIPED_BYTES = 256 << 20
_CHUNK_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 16

logger = logging.getLogger(__name__)


def cache_dir() -> pathlib.Path:
    """Where downloads, shards and compiled programs are kept. Safe to delete."""
    if chosen := os.environ.get("OWTAL_CACHE"):
        return pathlib.Path(chosen).expanduser()
    base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return pathlib.Path(base).expanduser() / "owtal-jax"


def digest(data: bytes | memoryview, length: int = 16) -> str:
    """The first hexadecimal digits of the data's SHA-256."""
    return hashlib.sha256(data).hexdigest()[:length]


def fingerprint(path: pathlib.Path, size: int | None = None) -> str:
    """A hash of a file's size and of blocks from all over it, which a copy shares.

    Args:
        size: Gives that of a file which has grown, as it was with so many bytes.
    """
    size = path.stat().st_size if size is None else size
    blocks = [b"%d" % size]
    with path.open("rb") as file:
        for offset in range(0, size, max(size // 16, _BLOCK_BYTES)):
            file.seek(offset)
            blocks.append(file.read(min(_BLOCK_BYTES, size - offset)))
    return digest(b"".join(blocks), 24)


def as_paths(paths: PathLike | Sequence[PathLike]) -> list[str]:
    """One path or several, as a list."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.fspath(path) for path in listed]


def split_list(text: str) -> list[str]:
    """The items of `a,b` or `[a, b]`. A path that exists is one item, commas and all."""
    if os.path.exists(text):
        return [text]
    if text[:1] + text[-1:] in ("()", "[]"):
        return [item.strip(" '\"") for item in text[1:-1].split(",") if item.strip()]
    return [item.strip() for item in text.split(",") if item.strip()]


def is_remote(path: PathLike) -> bool:
    """Whether the path is in an object store such as gs://."""
    return "://" in os.fspath(path)


def open_path(path: PathLike) -> epath.Path:
    """A local or gs:// path. The first remote one sets up the libraries behind it."""
    if is_remote(path):
        _prepare_object_store(os.fspath(path).partition("://")[0])
        return epath.Path(path)
    return epath.Path(os.path.expanduser(path))


@functools.cache
def _prepare_object_store(scheme: str) -> None:
    if scheme != "gs":
        raise InputError(f"{scheme}:// is not supported. Use a local path or gs://.")
    if not importlib.util.find_spec("gcsfs"):
        raise InputError('gs:// needs another package: pip install ".[gcs]"')
    import fsspec

    # Prediction must not import TensorFlow. epath remembers its choice from the first local path.
    os.environ["EPATH_USE_TF"] = "0"
    gpath._is_tf_installed.cache_clear()
    # Other processes write too, so a remembered listing would go stale.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)


def copy_tree(source: epath.Path, target: epath.Path) -> None:
    """Copies a folder. Its JSON files, which mark our folders as whole, go last."""
    for entry in sorted(source.iterdir(), key=lambda path: path.suffix == ".json"):
        if entry.is_dir():
            copy_tree(entry, target / entry.name)
        else:
            with (
                replacing(target / entry.name) as partial,
                entry.open("rb") as reader,
                partial.open("wb") as writer,
            ):
                shutil.copyfileobj(reader, writer)


@contextlib.contextmanager
def locally(folder: epath.Path, download: bool = False) -> Iterator[epath.Path]:
    """The folder itself or, for a library that needs a disk, a copy that is sent or fetched."""
    if not is_remote(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        local = epath.Path(scratch) / folder.name
        if download:
            copy_tree(folder, local)
        yield local
        if not download:
            copy_tree(local, folder)


def is_stream(path: PathLike) -> bool:
    """Whether it is a pipe or a device, which can be read only once and may never end."""
    try:
        mode = os.stat(os.path.expanduser(path)).st_mode
    except (OSError, ValueError):
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def check_stored(path: PathLike) -> None:
    """Refuses what is missing or is a stream, for a reader that opens its file more than once."""
    if not open_path(path).exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if is_stream(path):
        raise InputError(f"{path} is a pipe or a device. Save its contents, and give that file.")


def _read_stream(path: PathLike, max_bytes: int) -> bytes:
    chunks, size = [], 0
    with open_path(path).open("rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            chunks.append(chunk)
            if (size := size + len(chunk)) > max_bytes:
                raise InputError(
                    f"{path} is a pipe or a device that has not ended after {max_bytes >> 20} MiB. "
                    "Give a file."
                )
    return b"".join(chunks)


def read_bytes(path: PathLike, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """The file's contents; a missing, unreadable or oversized file is an InputError."""
    file = open_path(path)
    try:
        if not file.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if file.is_dir():
            raise InputError(f"{path} is a folder, but a file is needed here.")
        if is_stream(path):
            return _read_stream(path, min(max_bytes, _MAX_PIPED_BYTES))
        if (size := file.stat().length) > max_bytes:
            raise InputError(f"{path} has {size >> 20} MiB; the limit is {max_bytes >> 20} MiB.")
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error


def read_text(path: PathLike, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Decodes UTF-8, UTF-16 or UTF-32, and guesses no code page. Line ends become \\n."""
    raw = read_bytes(path, max_bytes)
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8, UTF-16 or UTF-32. Save the file as UTF-8."
        ) from error
    if (binary := text.find("\0")) >= 0:
        line = text.count("\n", 0, binary) + 1
        raise InputError(
            f"{path}, line {line}: a NUL character is not text. Save the file as UTF-8, without it."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str, where: str) -> Any:
    """Refuses a repeated key, of which Python would keep only the last."""

    def checked(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(entries := dict(pairs)) < len(pairs):
            ((key, _),) = collections.Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"{where} has the key {key!r} twice. Merge the two entries.")
        return entries

    try:
        return json.loads(text, object_pairs_hook=checked)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(
            f"{where} is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}."
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{where} is nested too deeply or holds an absurd number.") from error


def read_json(path: PathLike, max_bytes: int = MAX_TEXT_BYTES) -> Any:
    return parse_json(read_text(path, max_bytes), str(path))


def clipped(name: str, max_bytes: int) -> str:
    """The whole characters at the start of a file's name that fit into so many bytes."""
    name = name[: max(max_bytes, 0)]
    while name and len(name.encode(errors="surrogatepass")) > max_bytes:
        name = name[:-1]
    return name


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[epath.Path]:
    """Yields a path to write to, which becomes `path` only if the block succeeds."""
    target = open_path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.parent / f".{clipped(target.name, 200)}.{uuid.uuid4().hex[:8]}.partial"
    try:
        yield partial
        if not is_remote(partial):
            with open(partial, "rb+") as file:
                os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, os.fspath(partial)):
            raise OSError(error.errno, error.strerror, os.fspath(target)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: PathLike, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def write_text(path: PathLike, text: str) -> None:
    """A byte of a name that is not UTF-8 is written as an escape, which JSON reads back."""
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: PathLike, value: Any, indent: int | None = 2) -> None:
    """Writes strict JSON: an undefined number must be None, not NaN."""
    write_text(path, json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False) + "\n")


def check_format_version(found: object, supported: int, path: PathLike) -> None:
    """Refuses a stored format that this release cannot read."""
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{path} has no format version, so owtal-jax did not write it.")
    if found > supported:
        raise InputError(
            f"{path} has format version {found}, but this release reads up to {supported}. "
            "Upgrade owtal-jax."
        )


def find_files(path: pathlib.Path) -> Iterator[pathlib.Path]:
    """The file itself, or a folder's visible files at any depth, through links too."""

    def fail(error: OSError) -> None:
        raise error

    def visible(names: list[str]) -> list[str]:
        return sorted(name for name in names if not name.startswith(".") and name != "__MACOSX")

    if not stat.S_ISDIR(path.stat().st_mode):
        check_stored(path)
        yield path
        return
    visited = set()
    for parent, folders, names in os.walk(path, onerror=fail, followlinks=True):
        if (resolved := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(resolved)
        folders[:] = visible(folders)
        for file in (pathlib.Path(parent, name) for name in visible(names)):
            if is_stream(file):
                logger.warning("%s is left out, as it is a pipe or a device.", file)
            else:
                yield file
