"""Where the optional language resources come from, and where they are kept."""

import dataclasses
import logging
import pathlib
from collections.abc import Mapping
from typing import Literal

from owtal_jax.core.errors import InputError
from owtal_jax.core.language.download import download
from owtal_jax.core.storage import files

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
        download(url or resource.url, resource.path)
    return resource.path
