"""Whether a video file lacks its end.

Times alone cannot tell a small loss from a last frame that stays on screen, so the sizes that the
container states for its parts are compared with the file's.
"""

import pathlib
from typing import Any, BinaryIO

from owtal_jax.core.encoders import clocks

_SLACK_S = 1.0
_SLACK_SHARE = 0.05
_MAX_PARTS = 100_000
_TAIL_BYTES = 4096
_NEVER_BLANK = ("h264", "hevc", "mpeg4")  # No packet of these starts with 16 zeros.


class Reach:
    """How far a file's packets get, against how far its header says that they go."""

    def __init__(self, path: pathlib.Path, container: Any, stream: Any) -> None:
        self._path, self._container, self._stream = path, container, stream
        self._any_s = self._own_s = self._longest_gap_s = -float("inf")

    def add(self, packet: Any) -> None:
        if (time := packet.dts if packet.pts is None else packet.pts) is None:
            return
        end_s = float((time + (packet.duration or 0)) * packet.time_base)
        self._any_s = max(self._any_s, end_s)
        if packet.stream.index == self._stream.index and not self._is_filler(packet):
            gap_s = end_s - self._own_s if self._own_s > 0 else 0.0
            self._longest_gap_s = max(self._longest_gap_s, gap_s)
            self._own_s = max(self._own_s, end_s)

    def _is_filler(self, packet: Any) -> bool:
        """An MP4's index leads to packets even where nothing was written."""
        return self._stream.codec_context.name in _NEVER_BLANK and not any(memoryview(packet)[:16])

    def shortfall(self) -> tuple[float, float] | None:
        """The seconds that are there and those that are declared, if the end is missing."""
        container, stream = self._container, self._stream
        if clocks.is_broadcast(container) or clocks.is_bare(container):  # These declare nothing.
            return None
        start_s, length_s = (container.start_time or 0) / 1e6, (container.duration or 0) / 1e6
        # Matroska's duration counts from 0 or from the first frame, by who wrote it.
        reached_s, end_s = self._any_s, length_s + start_s * (length_s <= start_s)
        lacks_bytes = _lacks_bytes(self._path, container.format.name)
        if lacks_bytes:
            slack_s = clocks.step_s(stream) / 2
            # FFmpeg shortens a cut AVI's duration, but not its count of frames.
            if ticks := stream.frames if container.format.name == "avi" else stream.duration:
                own_end = (stream.start_time or 0) + ticks
                reached_s, end_s = self._own_s, float(own_end * stream.time_base)
        else:
            # All the bytes may be there, and be damaged from some point on.
            slack_s = _SLACK_S + max(self._longest_gap_s, 0)
            slack_s += _SLACK_SHARE * length_s * (lacks_bytes is not None)
        is_short = length_s > 0 and -float("inf") < reached_s < end_s - slack_s
        return (reached_s - start_s, end_s - start_s) if is_short else None


def _lacks_bytes(path: pathlib.Path, format_name: str) -> bool | None:
    """None if the format, or this file, states no size."""
    if (part_size := _PART_SIZES.get(format_name.partition(",")[0])) is None:
        return None
    size, position = path.stat().st_size, 0
    with path.open("rb") as file:
        file.seek(max(size - _TAIL_BYTES, 0))
        if not any(file.read()):  # A download that stopped may have reserved its space.
            return True
        for _ in range(_MAX_PARTS):
            file.seek(position)
            if not (part := part_size(file)):
                return None
            if (position := position + part) >= size:
                return position > size
    return None


def _mp4_box(file: BinaryIO) -> int | None:
    head = file.read(16)
    size = int.from_bytes(head[:4])
    return None if not head[4:8].isalnum() else int.from_bytes(head[8:]) if size == 1 else size


def _riff_chunk(file: BinaryIO) -> int | None:
    head = file.read(8)
    return 8 + int.from_bytes(head[4:], "little") if head.startswith(b"RIFF") else None


def _ebml_element(file: BinaryIO) -> int | None:
    """The header or a segment. A size's leading zeros give its width, and all ones is unknown."""
    head = file.read(12).ljust(12, b"\0")
    if head[:4] not in (b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"):
        return None
    width = 9 - head[4].bit_length()
    ones = (1 << 7 * width) - 1
    size = int.from_bytes(head[4 : 4 + width]) & ones
    return None if size == ones else 4 + width + size


_PART_SIZES = {"mov": _mp4_box, "avi": _riff_chunk, "matroska": _ebml_element}
