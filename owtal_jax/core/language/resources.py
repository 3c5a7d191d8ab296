"""The optional language resources: where they are kept, and downloading them whole."""

import dataclasses
import logging
import pathlib
import sys
import zipfile
import zlib
from collections.abc import Mapping
from typing import Literal

from owtal_jax.core import cli
from owtal_jax.core.errors import InputError
from owtal_jax.core.language.lines import GZIP_MAGIC, ZIP_MAGIC, read_lines
from owtal_jax.core.storage import files

_REMEDY = "Try again, or name a mirror with --url."

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Resource:
    """A published file. `key` is the setting that names a user's own copy."""

    title: str
    key: str
    url: str

    @property
    def path(self) -> pathlib.Path:
        return files.cache_dir() / "language" / self.url.rpartition("/")[2]


RESOURCES: Mapping[str, Resource] = {
    "glove": Resource(
        "GloVe word vectors",
        "language.vectors",
        "https://huggingface.co/stanfordnlp/glove/resolve/main/glove.6B.zip",
    ),
    "conceptnet": Resource(
        "ConceptNet assertions",
        "language.conceptnet",
        "https://s3.amazonaws.com/conceptnet/downloads/2019/edges/"
        "conceptnet-assertions-5.7.0.csv.gz",
    ),
}


def locate(
    kind: Literal["glove", "conceptnet"], configured: str | None, required: bool
) -> pathlib.Path | None:
    """The configured file, else the fetched one, else None unless it is required."""
    resource = RESOURCES[kind]
    command = f"python -m owtal_jax.fetch {kind}"
    if configured:
        path = pathlib.Path(configured).expanduser()
        if path.is_file():
            return path
        problem = "is a folder" if path.is_dir() else "does not exist on this machine"
        raise InputError(
            f"{resource.key}: {configured} {problem}. "
            f"Name the file, or leave the setting out and run: {command}"
        )
    if resource.path.is_file():
        return resource.path
    if required:
        raise InputError(
            f"This recipe needs the {resource.title}. Run `{command}`, "
            f"or name your copy with --config.{resource.key}=FILE."
        )
    return None


def fetch(kind: str, url: str | None = None) -> pathlib.Path:
    """Downloads a resource, from `url` if given, to where `locate` finds it."""
    resource = RESOURCES[kind]
    if resource.path.is_file():
        logger.info("The %s are already here.", resource.title)
    else:
        logger.info("Downloading the %s from %s", resource.title, url or resource.url)
        _download(url or resource.url, resource.path)
    return resource.path


def _download(url: str, target: pathlib.Path) -> None:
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
    with cli.on_sigterm(), files.replacing(target) as partial:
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
