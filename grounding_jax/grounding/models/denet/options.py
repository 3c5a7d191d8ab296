"""DeNet's settings, among them every variant of the paper's ablations."""

import dataclasses

from owtal_jax.core.config.settings import setting
from owtal_jax.core.errors import InputError


@dataclasses.dataclass(frozen=True)
class DeNetOptions:
    max_rows: int = setting(128, at_least=1)
    width: int = setting(512, at_least=2)
    blocks: int = setting(3, at_least=0)
    kernel_width: int = setting(15, at_least=1)
    heads: int = setting(4, at_least=1)
    dropout: float = setting(0.5, at_least=0, below=1)
    position: bool = True
    norm: str = setting("channels", choices=("channels", "frobenius"))
    decouple: bool = True
    gaussian: str = setting("modified", choices=("modified", "relation", "both"))
    regress: str = setting("both", choices=("both", "boundary", "centre_width"))
    shared_branch: bool = False
    min_loss: bool = True
    video_blind: bool = False
    train_samples: int = setting(5, at_least=1)
    samples: int = setting(200, at_least=1)
    train_deviation: float = setting(1.0, at_least=0)
    deviation: float = setting(2.0, at_least=0)
    clusters: int = setting(5, at_least=1)
    multi_weight: float = setting(0.02, at_least=0)
    learning_rate: float = setting(4e-4, above=0)
    crop: float = setting(0.0, at_least=0, below=1)
    multi_stride: int = setting(1, at_least=1)
    cosine_decay: bool = False

    def __post_init__(self) -> None:
        if self.width % 2 or self.width % self.heads:
            raise InputError(f"denet.width must be even and a multiple of the {self.heads} heads.")
        if self.kernel_width % 2 == 0:
            raise InputError("denet.kernel_width must be odd.")
        if self.samples < self.clusters:
            raise InputError(f"denet.samples must be at least the {self.clusters} clusters.")
