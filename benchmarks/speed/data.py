"""Generated features with the real data sets' lengths, and the arithmetic of the two networks."""

import pathlib
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float

# The annotated durations in seconds at these quantiles: of THUMOS-14's test videos, and of the
# videos of Charades-STA's training queries.
QUANTILES = (0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.98, 0.998, 1)
THUMOS_S = (15, 28, 48, 97, 162, 228, 413, 689, 951, 1522, 1673)
CHARADES_S = (5.5, 15.5, 22.4, 28.4, 30.7, 32.8, 38.5, 44.5, 54.5, 110.8, 194.3)
THUMOS_STRIDE_S, CHARADES_STRIDE_S = 16 / 25, 16 / 24
CLASSES, WORDS, GRAPH_NODES = 15, 10, 165
QUERIES_A_TURN = 16


def durations(seconds: Sequence[float], count: int) -> Float[np.ndarray, " count"]:
    return np.interp((np.arange(count) + 0.5) / count, QUANTILES, seconds)


def write_videos(folder: pathlib.Path, lengths: Iterable[float], width: int) -> None:
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for index, rows in enumerate(lengths):
        np.save(folder / f"{index:04}.npy", rng.random((int(rows), width), np.float32) * 0.3)


def write_corpora(folder: pathlib.Path, narrower: int = 1) -> None:
    """As many videos as a THUMOS-14 split trains on, and one for each query of 16 batches."""
    thumos = durations(THUMOS_S, 150) / THUMOS_STRIDE_S
    write_videos(folder / "thumos", thumos, 2048 // narrower)
    charades = durations(CHARADES_S, 512) / CHARADES_STRIDE_S
    write_videos(folder / "charades", charades, 1024 // narrower)


def read_videos(folder: pathlib.Path) -> list[Float[np.ndarray, "T D"]]:
    return [np.load(path) for path in sorted(folder.glob("*.npy"))]


def asked_videos(folder: pathlib.Path) -> list[Float[np.ndarray, "T D"]]:
    """Videos at evenly spaced quantiles of the length."""
    videos = read_videos(folder)
    stride = len(videos) // QUERIES_A_TURN
    return videos[stride // 2 :: stride]


def sentence(seed: int) -> dict[str, np.ndarray]:
    """What a network is given for a sentence of 5 to 10 words."""
    word_mask = np.arange(WORDS) < 5 + seed % 6
    words = np.random.default_rng(seed).random((WORDS, 300), np.float32) - 0.5
    return {
        "words": words,
        "word_mask": word_mask,
        "relation": word_mask & (np.arange(WORDS) % 2 == 0),
    }


def cell_widths(narrower: int) -> dict[str, str]:
    """Overrides that make CO2-Net this many times narrower than the paper's."""
    widths = {"co2net.attention_width": 512, "co2net.fused_width": 2048}
    return {key: str(width // narrower) for key, width in widths.items()}


def cell_step_flop(taps: float = 3) -> float:
    """The large products of a step, if a convolution takes `taps` of them a row."""
    gates = 2 * taps * 1024**2  # Their input needs no gradient.
    rest = taps * (2 * 1024 * 512 + 2 * 512**2 + 2048**2) + 2048**2
    return 2 * 10 * 500 * (2 * gates + 3 * rest)


def denet_flop(rows: float, sequences: int, taps: float = 15, width: int = 512) -> float:
    """The large products of a branch's forward pass."""
    block = (2 * taps + 4) * width**2 + 2 * rows * width
    return 2 * sequences * rows * (3 * block + width**2 / 2)


def denet_step_flop(rows: float, taps: float = 15, width: int = 512) -> float:
    return 3 * denet_flop(rows, 32 * (1 + 5), taps, width)
