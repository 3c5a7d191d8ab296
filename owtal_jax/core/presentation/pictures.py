"""A small picture of a video at a time."""

import base64
import io
import pathlib

from PIL import Image

from owtal_jax.core.encoders import decoding


def jpeg(video: pathlib.Path, time_s: float, longest_side: int = 320) -> bytes:
    """What a player shows at this time, upright. A file that cannot be read is an InputError."""
    from owtal_jax.core.presentation import cutting  # A page made from features needs no FFmpeg.

    with decoding.reading(video):
        pixels, pixel_aspect = decoding.Converter().picture(cutting.frame_at(video, time_s))
    height, width = pixels.shape[0], pixels.shape[1] * pixel_aspect
    scale = min(longest_side / max(height, width), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    buffer = io.BytesIO()
    Image.fromarray(pixels).resize(size, reducing_gap=2).save(buffer, "JPEG", quality=80)
    return buffer.getvalue()


def data_url(video: pathlib.Path, time_s: float, longest_side: int = 320) -> str:
    """The same, for the `src` of an image in a page that is one file."""
    return "data:image/jpeg;base64," + base64.b64encode(jpeg(video, time_s, longest_side)).decode()
