"""The settings of `denet_span`."""

import dataclasses

from owtal_jax.core.config.settings import setting
from owtal_jax.core.errors import InputError


@dataclasses.dataclass(frozen=True)
class SpanOptions:
    width: int = setting(48, at_least=2)
    blocks: int = setting(3, at_least=0, below=11)
    members: int = setting(3, at_least=1)
    dropout: float = setting(0.25, at_least=0, below=1)
    context_rows: int = setting(160, at_least=1)
    learning_rate: float = setting(3e-3, above=0)
    video_blind: bool = False

    def __post_init__(self) -> None:
        if self.width % 2:
            raise InputError("span.width must be even.")
