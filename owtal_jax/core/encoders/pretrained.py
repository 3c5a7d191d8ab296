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
SIGLIP2 = "google/siglip2-base-patch16-224"
XCLIP = "microsoft/xclip-base-patch32"
# The commits that were compared with `transformers`. Any other model is taken at its newest.
REVISIONS = {
    XCLIP: "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963",
    DINOV2: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    SIGLIP: "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    SIGLIP2: "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
}

Params = dict[str, Any]

_NEEDED = ("config.json", "preprocessor_config.json", "model.safetensors")
_PROJECTIONS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "out": "out_proj"}

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Weights:
    """The layers that `transformers` saved in an open safetensors file, as Flax parameters.

    Attributes:
        dtype: The type of the dense layers' kernels, and so of their products.
    """

    file: Any
    dtype: Any

    def array(self, name: str) -> np.ndarray:
        return self.file.get_tensor(name).astype(np.float32, copy=False)

    def kernel(self, weight: Float[np.ndarray, "O I"]) -> Float[np.ndarray, "I O"]:
        return weight.astype(self.dtype, copy=False).T

    def dense(self, name: str, bias: bool = True, gain: str | None = None) -> Params:
        """`gain` names a factor for each output, which is folded into the layer."""
        weight, offset = self.array(f"{name}.weight"), self._bias(name, bias)
        if gain:
            weight, offset = weight * self.array(gain)[:, None], offset * self.array(gain)
        return {"kernel": self.kernel(weight), "bias": offset}

    def norm(self, name: str) -> Params:
        return {"scale": self.array(f"{name}.weight"), "bias": self.array(f"{name}.bias")}

    def feed_forward(self, name: str, norm: str) -> Params:
        up, down = self.dense(f"{name}.mlp.fc1"), self.dense(f"{name}.mlp.fc2")
        return {"norm": self.norm(f"{name}.{norm}"), "up": up, "down": down}

    def attention(self, name: str) -> Params:
        return {key: self.dense(f"{name}.{layer}") for key, layer in _PROJECTIONS.items()}

    def block(self, name: str) -> Params:
        """One that is saved as CLIP's are."""
        return {
            "norm": self.norm(f"{name}.layer_norm1"),
            "attention": self.attention(f"{name}.self_attn"),
            "feed_forward": self.feed_forward(name, "layer_norm2"),
        }

    def patches(self, name: str, bias: bool = True) -> Params:
        """A convolution whose stride is its size is a dense layer on flattened patches."""
        weight = np.moveaxis(self.array(f"{name}.weight"), 1, -1)
        kernel = self.kernel(weight.reshape(len(weight), -1))
        return {"kernel": kernel, "bias": self._bias(name, bias)}

    def _bias(self, name: str, is_saved: bool) -> np.ndarray:
        return self.array(f"{name}.bias") if is_saved else np.zeros(1, np.float32)


class Encoder(abc.ABC):
    """A pretrained model. A family sets the attributes after `name` that have no default.

    Attributes:
        name: Its name on the Hub, or its folder's full path.
        input_size: The height and width of the pictures that it takes.
        width: The length of a frame's vector.
        operations_per_frame: Roughly how many floating-point operations a frame costs.
        frames_per_clip: How many consecutive frames it sees at once.
        clips_per_batch: How many clips keep a CPU busy.
    """

    input_size: tuple[int, int]
    width: int
    operations_per_frame: float
    frames_per_clip: int = 1
    clips_per_batch: int = 4

    def __init__(self, name: str, config: dict[str, Any]) -> None:
        self.name = name
        self._preprocessing = files.read_json(self.file("preprocessor_config.json"))
        self.mean, self.deviation = map(self.preprocessing, ("image_mean", "image_std"))
        self._resampling = self._preprocessing.get("resample", Image.Resampling.BICUBIC)

    @abc.abstractmethod
    def frame_network(self, weights: Weights) -> tuple["nn.Module", Params]:
        """A module from clips [B, F, H, W, 3] to vectors [B, F, width], and its parameters."""

    def frames_per_snippet(self, steps: int) -> int:
        """How many of a snippet's steps are encoded: the middle one, or for clips every other."""
        return 1 if self.frames_per_clip == 1 else steps // 2

    def squeezed(self, picture: UInt8[np.ndarray, "H W 3"]) -> UInt8[np.ndarray, "h w 3"]:
        """The whole picture at `input_size`. Another library's rounding would move the vectors."""
        return np.asarray(Image.fromarray(picture).resize(self.input_size[::-1], self._resampling))

    def scaled_size(self, height: float, width: float) -> tuple[int, int]:
        """What extractor version 1 scales a frame to, to cut `input_size` from its middle."""
        return self.input_size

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
    def weights(self, dtype: Any) -> Iterator[Weights]:
        path = self.file("model.safetensors")
        try:
            with safetensors.safe_open(path, "np") as file:
                yield Weights(file, dtype)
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
    """An encoder that has a text tower.

    Attributes:
        reads_padding: Whether a sentence's vector depends on the padding after it.
    """

    reads_padding: bool = True

    @abc.abstractmethod
    def text_network(self, weights: Weights) -> tuple["nn.Module", Params, int]:
        """A module from [B, length] tokens to [B, width], its parameters, and that length."""


def find(name: str) -> Encoder:
    """The encoder in this folder or, if there is no such folder, of this name on the Hub."""
    path = pathlib.Path(name).expanduser()
    if path.is_dir():
        name = str(path.resolve())
    elif not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise InputError(
            f"The encoder {name} is neither a folder nor a name on the Hub, such as {XCLIP}. "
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
        raise unsupported(name, f"its type is {kind!r}")
    return pkgutil.resolve_name(FAMILIES[kind])(name, config)


def unsupported(name: str, reason: str) -> InputError:
    return InputError(
        f"{name} is not an encoder that can be run here ({reason}). "
        f"Use one of {', '.join(REVISIONS)}."
    )


@functools.cache
def cpu_has_bfloat16() -> bool:
    """Without the instructions, products in bfloat16 are no faster than in float32."""
    flags = pathlib.Path("/proc/cpuinfo")
    return flags.exists() and "avx512_bf16" in flags.read_text()


def _file(name: str, file_name: str) -> pathlib.Path:
    if not pathlib.Path(name).is_absolute():
        return _download(name, file_name)
    if not (path := pathlib.Path(name, file_name)).is_file():
        raise InputError(
            f"{path} does not exist. An encoder's folder holds the files that the Hub has "
            f"for it, such as those of {XCLIP}."
        )
    return path


def _download(name: str, file_name: str) -> pathlib.Path:
    import huggingface_hub

    revision = REVISIONS.get(name)
    kept = huggingface_hub.try_to_load_from_cache(name, file_name, revision=revision)
    if isinstance(kept, str):
        return pathlib.Path(kept)
    logger.info("Downloading %s of %s", file_name, name)
    try:
        return pathlib.Path(huggingface_hub.hf_hub_download(name, file_name, revision=revision))
    except Exception as error:  # The classes depend on the HTTP client of the Hub's release.
        # The Hub's client words every failure to connect alike, and chains the true one.
        root = error.__cause__ or error
        cause = f"{type(root).__name__}: {' '.join(str(root).split())[:400]}"
        raise InputError(
            f"{name} is not a folder, and its {file_name} cannot be downloaded ({cause}). Try "
            "again once that is mended, or give a folder that holds the encoder's files."
        ) from error
