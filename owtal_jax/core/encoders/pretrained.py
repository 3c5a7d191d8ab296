"""The files of a pretrained encoder, from the Hugging Face Hub or a folder."""

import dataclasses
import functools
import hashlib
import logging
import pathlib
import re
from typing import Any

from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

DINOV2 = "facebook/dinov2-small"
SIGLIP = "google/siglip-base-patch16-224"

_NEEDED = ("config.json", "preprocessor_config.json", "model.safetensors")
# A config.json leaves out the values that are the defaults of `transformers`.
_TOWER_DEFAULTS = {
    "hidden_size": 768,
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
    "layer_norm_eps": 1e-6,
    "patch_size": 16,
}

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A DINOv2 or SigLIP model. `name` is its name on the Hub, or its folder's full path."""

    name: str

    def file(self, file_name: str) -> pathlib.Path:
        if not pathlib.Path(self.name).is_absolute():
            return _download(self.name, file_name)
        if not (path := pathlib.Path(self.name, file_name)).is_file():
            raise InputError(
                f"{path} does not exist. An encoder's folder holds the files that the Hub has "
                f"for it, such as those of {DINOV2}."
            )
        return path

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        config = files.read_json(self.file("config.json"))
        family = config.get("model_type") if isinstance(config, dict) else None
        if family not in ("dinov2", "siglip") or config.get("use_swiglu_ffn"):
            raise InputError(
                f"{self.name} is not an encoder that can be run here (its type is {family!r}). "
                f"Use {DINOV2}, {SIGLIP}, or their base or large size."
            )
        return config

    @functools.cached_property
    def preprocessing(self) -> dict[str, Any]:
        settings = files.read_json(path := self.file("preprocessor_config.json"))
        for key in ("size", "image_mean", "image_std", *["crop_size"] * (not self.is_siglip)):
            if not isinstance(settings, dict) or not isinstance(settings.get(key), dict | list):
                raise InputError(f"{path} has no usable {key!r}. Copy the Hub's file again.")
        return settings

    @property
    def is_siglip(self) -> bool:
        return self.config["model_type"] == "siglip"

    @property
    def input_size(self) -> tuple[int, int]:
        """The height and width of the pictures that it takes."""
        size = self.preprocessing["size" if self.is_siglip else "crop_size"]
        return size["height"], size["width"]

    def tower(self, kind: str) -> dict[str, Any]:
        """The settings of the "vision" or the "text" transformer."""
        return _TOWER_DEFAULTS | self.config.get(f"{kind}_config", self.config)

    @functools.cached_property
    def checksum(self) -> str:
        """Tells one encoder from another, wherever each is stored."""
        digest = hashlib.sha256()
        for file_name in _NEEDED:
            with self.file(file_name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:12]


def find(name: str) -> Pretrained:
    """The encoder in this folder or, if there is no such folder, of this name on the Hub."""
    path = pathlib.Path(name).expanduser()
    if path.is_dir():
        name = str(path.resolve())
    elif not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise InputError(
            f"The encoder {name} is neither a folder nor a name on the Hub, such as {DINOV2}. "
            "If its folder has moved, make features with `python -m owtal_jax.extract "
            "--extractor=FOLDER` and give those."
        )
    return _opened(name)


@functools.cache
def _opened(name: str) -> Pretrained:
    encoder = Pretrained(name)
    encoder.config  # noqa: B018  Another kind of model is refused before its weights are fetched.
    return encoder


def _download(name: str, file_name: str) -> pathlib.Path:
    import huggingface_hub

    if isinstance(kept := huggingface_hub.try_to_load_from_cache(name, file_name), str):
        return pathlib.Path(kept)
    logger.info("Downloading %s of %s", file_name, name)
    try:
        return pathlib.Path(huggingface_hub.hf_hub_download(name, file_name))
    except Exception as error:  # The classes depend on the HTTP client of the Hub's release.
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"{name} is not a folder, and its {file_name} cannot be downloaded ({cause}). Check "
            "the name and the connection, or give a folder that holds the encoder's files."
        ) from error
