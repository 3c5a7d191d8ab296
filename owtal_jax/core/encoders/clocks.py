"""One clock that runs on, for files whose own starts again or leaps ahead."""

import dataclasses
from collections.abc import Iterator
from typing import Any

USUAL_RATE = 25

# In these, a timestamp is the reading of a sender's clock, and not a place in the file.
_BROADCAST_FORMATS = ("mpegts", "mpeg", "dhav")
_BACK_S = 1
_AHEAD_S = 10  # As in the ffmpeg command. A shorter gap is taken for lost frames.
_AHEAD_FRAMES = 3  # The frames of a time lapse may be further apart than that.
_MOST_HELD_FRAMES = 16  # Between decoding and display, in H.264.


def is_broadcast(container: Any) -> bool:
    return container.format.name in _BROADCAST_FORMATS


def is_bare(container: Any) -> bool:
    """Whether the file is a stream of pictures that has no times, as an .h264 file is."""
    import av

    return bool(container.format.flags & av.format.Flags.no_timestamps.value)


def can_seek(container: Any) -> bool:
    """Where the clock may start again, as in MPEG-TS, a time names no place to seek to."""
    import av

    return not (container.format.flags & av.format.Flags.ts_discont.value or is_bare(container))


def step_s(stream: Any) -> float:
    """The usual time between two frames."""
    return 1 / float(stream.guessed_rate or USUAL_RATE)


@dataclasses.dataclass
class _Track:
    """Where a stream has got to, in its own ticks."""

    step: int
    latest: int | None = None
    reached: int | None = None
    shift: int = 0


class Clock:
    """Retimes packets, so that after a jump each stream runs on from where it was.

    Attributes:
        has_jumped: Whether any packet so far was moved.
        reached_s: The latest time of any stream so far.
    """

    def __init__(self, container: Any) -> None:
        self._container = container
        self.has_jumped, self.reached_s = False, -float("inf")
        self._tracks = {
            stream.index: _Track(
                round(step_s(stream) / stream.time_base) if stream.type == "video" else 0
            )
            for stream in (*container.streams.video, *container.streams.audio)
        }

    def packets(self) -> Iterator[Any]:
        """Those of every stream, as a gap in the pictures is real if the sound goes on."""
        may_leap = is_broadcast(self._container)
        for packet in self._container.demux():
            if track := self._tracks.get(packet.stream.index):
                if packet.dts is not None:
                    self._follow(track, packet, may_leap)
                    packet.dts += track.shift
                if packet.pts is not None:
                    packet.pts += track.shift
            yield packet

    def _follow(self, track: _Track, packet: Any, may_leap: bool) -> None:
        tick_s = float(packet.time_base)
        ahead_s = max(_AHEAD_S, _AHEAD_FRAMES * track.step * tick_s)
        if may_leap and packet.pts is not None:
            # FFmpeg may take a missing time from the next packet, which lies beyond the jump.
            delay_s = (packet.pts - packet.dts) * tick_s
            if not -_BACK_S <= delay_s <= _AHEAD_S + _MOST_HELD_FRAMES * track.step * tick_s:
                packet.pts = packet.dts + track.step
        shown = packet.dts if packet.pts is None else packet.pts
        time_s = (packet.dts + track.shift) * tick_s
        went_back = track.latest is not None and (packet.dts - track.latest) * tick_s < -_BACK_S
        leapt = may_leap and -float("inf") < self.reached_s < time_s - ahead_s
        if went_back or leapt:
            # A stream that has been silent for long joins the others.
            resumed = round(self.reached_s / tick_s)
            if track.reached is not None and (resumed - track.reached) * tick_s < ahead_s:
                resumed = track.reached
            track.shift, self.has_jumped = resumed - shown, True
        end = shown + track.shift + (track.step or packet.duration or 0)
        track.latest = packet.dts
        track.reached = end if track.reached is None else max(track.reached, end)
        self.reached_s = max(self.reached_s, end * tick_s)
