"""When each of a video's frames is shown."""

import itertools
import pathlib

import numpy as np
from jaxtyping import Float

from owtal_jax.core.encoders import clocks, decoding


def frame_times(path: pathlib.Path) -> Float[np.ndarray, " N+1"]:
    """Each frame's presentation time, counted from where a player starts, and then the end.

    A file that cannot be read is an UnreadableVideoError.
    """
    with decoding.opened(path) as (container, stream):
        first = decoding.first_frame(path, container, stream)
        origin_s, step_s = decoding.clock_origin_s(container, first), clocks.step_s(stream)
        start_s = (first.time or 0.0) - origin_s
    # The two fields of an interlaced frame may be two packets.
    spans = None if first.interlaced_frame else _packet_spans(path)
    if spans is None:
        return np.array([start_s, *(frame.end_s for frame in decoding.frames(path))])
    # A recording may begin with packets that depend on a frame from before it.
    spans = spans[spans[:, 0] >= (first.time or 0.0) - step_s / 100]
    return np.append(spans[:, 0], spans[-1, 0] + (spans[-1, 1] or step_s)) - origin_s


def _packet_spans(path: pathlib.Path) -> Float[np.ndarray, "N 2"] | None:
    """Each picture's start and length in order, or None if only decoding can tell them."""
    spans = []
    with decoding.opened(path) as (container, stream):
        is_avi, tick_s = container.format.name == "avi", float(stream.time_base)
        if clocks.is_bare(container) or (is_avi and stream.codec_context.has_b_frames):
            return None
        for packet in decoding.packets(path, container, stream):
            if packet.size and not packet.is_discard:
                if packet.pts is None:
                    return None
                spans.append((packet.pts, packet.duration or 0))
    spans.sort()
    # VP8 stores frames that are never shown, a tick from one that is.
    is_hidden = any(b - a < length / 2 for (a, length), (b, _) in itertools.pairwise(spans))
    return None if is_hidden or not spans else np.array(spans) * tick_s
