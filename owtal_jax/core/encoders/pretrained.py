"""What a family of encoders states, and a model's files, from the Hugging Face Hub or a folder."""

import abc
import contextlib
import dataclasses
import functools
import hashlib
import logging
import pathlib
import pkgutil
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors
from jaxtyping import Float, UInt8
from PIL import Image

from owtal_jax.core.encoders import FAMILIES
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

if TYPE_CHECKING:
    import flax.linen as nn

DINOV2 = "facebook/dinov2-small"
SIGLIP = "google/siglip-base-patch16-224"

Params = dict[str, Any]

_NEEDED = ("config.json", "preprocessor_config.json", "model.safetensors")
_BICUBIC = Image.Resampling.BICUBIC

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Weights:
    """The layers that `transformers` saved in an open safetensors file, as Flax parameters."""

    file: Any

    def array(self, name: str) -> np.ndarray:
        return self.file.get_tensor(name).astype(np.float32, copy=False)

    def dense(self, name: str) -> Params:
        return {"kernel": self.array(f"{name}.weight").T, "bias": self.array(f"{name}.bias")}

    def norm(self, name: str) -> Params:
        return {"scale": self.array(f"{name}.weight"), "bias": self.array(f"{name}.bias")}

    def feed_forward(self, name: str, norm: str) -> Params:
        up, down = self.dense(f"{name}.mlp.fc1"), self.dense(f"{name}.mlp.fc2")
        return {"norm": self.norm(f"{name}.{norm}"), "up": up, "down": down}

    def patches(self, name: str) -> Params:
        """A convolution whose stride is its size is a dense layer on flattened patches."""
        kernel = self.array(f"{name}.weight").transpose(2, 3, 1, 0)
        return {"kernel": kernel.reshape(-1, kernel.shape[-1]), "bias": self.array(f"{name}.bias")}


class Encoder(abc.ABC):
    """A pretrained model. A family sets the last four attributes.

    Attributes:
        name: Its name on the Hub, or its folder's full path.
        frames_per_row: How many frames make a row. They are taken evenly from its stride.
        input_size: The height and width of the pictures that it takes.
        width: The length of a row's vector.
        operations_per_row: Roughly how many floating-point operations a row costs.
    """

    frames_per_row: int
    input_size: tuple[int, int]
    width: int
    operations_per_row: float

    def __init__(self, name: str, config: dict[str, Any]) -> None:
        self.name = name
        self._preprocessing = files.read_json(self.file("preprocessor_config.json"))
        self._mean, self._std = self.preprocessing("image_mean"), self.preprocessing("image_std")

    @abc.abstractmethod
    def scaled_size(self, height: float, width: float) -> tuple[int, int]:
        """What a frame of this size is scaled to, before `input_size` is cut from its middle."""

    @abc.abstractmethod
    def frame_network(self, weights: Weights) -> tuple["nn.Module", Params]:
        """A module from [B, frames_per_row, H, W, 3] to [B, width], and its parameters."""

    def prepare(
        self, picture: UInt8[np.ndarray, "H W 3"], pixel_aspect: float
    ) -> Float[np.ndarray, "h w 3"]:
        """The picture scaled, cut and normalised, as the model was trained."""
        image, (height, width) = Image.fromarray(picture), self.input_size
        scaled = self.scaled_size(image.height, image.width * pixel_aspect)
        # Scaling only the part that is kept bounds the work, however wide the frame.
        top, bottom = _middle(image.height, scaled[0], height)
        left, right = _middle(image.width, scaled[1], width)
        # Width first, whichever order Pillow would choose, as each pass rounds and clips to bytes.
        image = image.resize((width, image.height), _BICUBIC, (left, 0, right, image.height))
        image = image.resize((width, height), _BICUBIC, (0, top, width, bottom))
        return ((np.asarray(image) / 255 - self._mean) / self._std).astype(np.float32)

    def preprocessing(self, key: str) -> Any:
        """A size or a list of colour values from preprocessor_config.json."""
        settings = self._preprocessing
        if not isinstance(settings, dict) or not isinstance(settings.get(key), dict | list):
            path = self.file("preprocessor_config.json")
            raise InputError(f"{path} has no usable {key!r}. Copy the Hub's file again.")
        return settings[key]

    def file(self, file_name: str) -> pathlib.Path:
        return _file(self.name, file_name)

    @contextlib.contextmanager
    def weights(self) -> Iterator[Weights]:
        path = self.file("model.safetensors")
        try:
            with safetensors.safe_open(path, "np") as file:
                yield Weights(file)
        except safetensors.SafetensorError as error:
            raise InputError(
                f"{path} is damaged or belongs to another model ({error}). Download it again."
            ) from error

    @functools.cached_property
    def checksum(self) -> str:
        """Tells one encoder from another, wherever each is stored."""
        digest = hashlib.sha256()
        for file_name in _NEEDED:
            with self.file(file_name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:12]


class EncoderWithText(Encoder):
    """An encoder that has a text tower."""

    @abc.abstractmethod
    def text_network(self, weights: Weights) -> tuple["nn.Module", Params, int]:
        """A module from [B, length] tokens to [B, width], its parameters, and that length."""

    @abc.abstractmethod
    def pad(self, words: list[int], end: int, length: int) -> list[int]:
        """The network's input, from fewer than `length` tokens and the mark that ends them."""


def find(name: str) -> Encoder:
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
def _opened(name: str) -> Encoder:
    """Another kind of model is refused before its weights are fetched."""
    config = files.read_json(_file(name, "config.json"))
    kind = config.get("model_type") if isinstance(config, dict) else None
    if not isinstance(kind, str) or kind not in FAMILIES:
        raise InputError(
            f"{name} is not an encoder that can be run here (its type is {kind!r}). "
            f"Use {DINOV2}, {SIGLIP}, or their base or large size."
        )
    return pkgutil.resolve_name(FAMILIES[kind])(name, config)


def _middle(pixels: int, scaled: int, kept: int) -> tuple[float, float]:
    """Where the middle `kept` of `scaled` pixels lie among the original ones."""
    first = max(scaled - kept, 0) // 2
    return first * pixels / scaled, min(first + kept, scaled) * pixels / scaled


def _file(name: str, file_name: str) -> pathlib.Path:
    if not pathlib.Path(name).is_absolute():
        return _download(name, file_name)
    if not (path := pathlib.Path(name, file_name)).is_file():
        raise InputError(
            f"{path} does not exist. An encoder's folder holds the files that the Hub has "
            f"for it, such as those of {DINOV2}."
        )
    return path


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
