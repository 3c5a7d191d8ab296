"""When each of a video's frames is shown, and where decoding may start."""

import array
import pathlib
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from owtal_jax.core.encoders import clocks, decoding


class FrameIndex(NamedTuple):
    """What a file's packets tell of its N frames.

    Attributes:
        times: Each one's presentation time, counted from where a player starts, and then the end.
        stamps: Their presentation timestamps, if decoding is sure to give the same ones.
        keys: The frames that can be sought.
        origin_s: Where a player starts, on the file's own clock.
    """

    times: Float[np.ndarray, " N+1"]
    stamps: Int[np.ndarray, " N"] | None = None
    keys: Int[np.ndarray, " K"] = np.zeros(0, int)
    origin_s: float = 0.0


def frame_times(path: pathlib.Path) -> Float[np.ndarray, " N+1"]:
    """As `FrameIndex.times`. A file that cannot be read is an UnreadableVideoError."""
    return read_index(path).times


def read_index(path: pathlib.Path) -> FrameIndex:
    with decoding.opened(path) as (container, stream):
        first = decoding.first_frame(path, container, stream)
        origin_s, step_s = decoding.clock_origin_s(container, first), clocks.step_s(stream)
        tick_s, first_s = float(stream.time_base), first.time or 0.0
        can_seek = container.duration and clocks.can_seek(container)
        is_avi, reorders = container.format.name == "avi", stream.codec_context.has_b_frames
    # The two fields of an interlaced frame may be two packets.
    packets = None if first.interlaced_frame or (is_avi and reorders) else _packets(path)
    if packets is None or _has_hidden_frames(shown := packets[np.lexsort(packets.T[::-1])]):
        return FrameIndex(np.array([first_s - origin_s, *(f.end_s for f in decoding.frames(path))]))
    # A recording may begin with packets that depend on a frame from before it.
    stamps, lengths, is_key = shown[shown[:, 0] * tick_s >= first_s - step_s / 100].T
    end_s = stamps[-1] * tick_s + (lengths[-1] * tick_s or step_s)
    index = FrameIndex(np.append(stamps * tick_s, end_s) - origin_s, origin_s=origin_s)
    # Some files stamp reordered frames in the order of decoding, and joined ones start again.
    back_s = -np.diff(packets[:, 0]).min(initial=0) * tick_s
    if is_avi or (reorders and not back_s) or back_s > 1 or not np.diff(stamps).all():
        return index
    return index._replace(stamps=stamps, keys=np.flatnonzero(is_key & bool(can_seek)))


def _packets(path: pathlib.Path) -> Int[np.ndarray, "N 3"] | None:
    """Each picture's timestamp, length and whether it is a key frame, if all have a timestamp."""
    found = array.array("q")
    with decoding.opened(path) as (container, stream):
        if clocks.is_bare(container):
            return None
        for packet in decoding.packets(path, container, stream):
            if packet.size and not packet.is_discard:
                if packet.pts is None:
                    return None
                found.extend((packet.pts, packet.duration or 0, packet.is_keyframe))
    return np.reshape(found, (-1, 3)) if found else None


def _has_hidden_frames(shown: Int[np.ndarray, "N 3"]) -> bool:
    """VP8 stores frames that are never shown, a tick from one that is."""
    return bool((np.diff(shown[:, 0]) < shown[:-1, 1] / 2).any())
