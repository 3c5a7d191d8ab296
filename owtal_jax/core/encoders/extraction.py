"""A video file's two streams of features, made a few frames at a time."""

import itertools
import math
import pathlib
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from owtal_jax.core import progress
from owtal_jax.core.encoders import batching, decoding, motion
from owtal_jax.core.encoders.decoding import Frame
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.timebase import MAX_ROWS

# Motion is measured over about this time, whatever the frame rate.
_MOTION_STEP_S = 0.125
_MAX_STEPS = 8
# Matroska rounds its times to milliseconds, which must not move a frame or add a row.
_ROUNDING_S = 0.002


def extract(
    path: pathlib.Path, extractor: Extractor
) -> tuple[Float[np.ndarray, "T A"], Float[np.ndarray, "T M"], float]:
    """The appearance and the motion within each stride, and the duration."""
    stride_s, declared_s = extractor.stride_s, decoding.read_header(path).duration_s
    _check_length(path, declared_s, stride_s)
    encoder = extractor.open_encoder()
    encode, converter = batching.frames(encoder), decoding.Converter()
    expected = math.ceil(declared_s / stride_s) or None
    rows = iter(progress.bar(_rows(path, stride_s), path.name[:40], "row", total=expected))
    appearance: list[np.ndarray] = []
    movement: list[np.ndarray] = []
    duration_s = 0.0
    while True:
        inputs, changes = [], []
        for frames in itertools.islice(rows, encode.batch_size):
            with decoding.reading(path):
                pictures = list(map(converter.picture, _spread(frames, encoder.frames_per_row)))
                thumbnails = [converter.thumbnail(frame, motion.SIDE) for frame in frames]
            inputs.append(np.stack([encoder.prepare(*picture) for picture in pictures]))
            changes.append(motion.describe(np.stack(thumbnails)))
            duration_s = frames[-1].end_s
        if not inputs:
            return np.concatenate(appearance), np.concatenate(movement), round(duration_s, 6)
        appearance.append(encode(inputs).astype(np.float16))
        movement.append(np.array(changes, np.float16))


def _rows(path: pathlib.Path, stride_s: float) -> Iterator[list[Frame]]:
    """The frames on screen at even steps from each row's start to its end, or the video's."""
    steps = 2 * min(max(round(stride_s / _MOTION_STEP_S / 2), 1), _MAX_STEPS // 2)
    row: list[Frame] = []
    taken = 0
    for frame in decoding.frames(path):
        _check_length(path, frame.end_s, stride_s)
        while not taken or taken * stride_s / steps < frame.end_s - _ROUNDING_S:
            row.append(frame)
            taken += 1
            if len(row) > steps:
                yield row
                row = [frame]
    yield [*row, frame]


def _spread(frames: list[Frame], count: int) -> list[Frame]:
    """The middle frame of each of `count` equal parts."""
    return [frames[(2 * part + 1) * len(frames) // (2 * count)] for part in range(count)]


def _check_length(path: pathlib.Path, duration_s: float, stride_s: float) -> None:
    if duration_s > MAX_ROWS * stride_s:
        raise decoding.UnreadableVideoError(
            f"{path} lasts {duration_s:.0f} s or more, and the limit is {MAX_ROWS:,} rows. "
            "Split the video or use a longer stride."
        )
