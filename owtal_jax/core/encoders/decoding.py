"""The frames of a video file, by the time at which they are shown."""

import contextlib
import dataclasses
import functools
import logging
import pathlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import UInt8

from owtal_jax.core.encoders import clocks
from owtal_jax.core.errors import EmptyVideoError

MAX_PIXELS = 8192 * 8192
_MAX_DAMAGED_SHARE = 0.1

logger = logging.getLogger(__name__)


class UnreadableVideoError(EmptyVideoError):
    """A corrupt file, or one without pictures."""


@dataclasses.dataclass(frozen=True)
class Header:
    """A file's length and load, without decoding it; zero where it does not say."""

    duration_s: float
    pixels_per_s: float


@dataclasses.dataclass(frozen=True)
class Frame:
    """A frame that stays on screen until `end_s`, counted from where a player starts."""

    decoded: Any
    pixel_aspect: float
    end_s: float


class Converter:
    """Frames as upright arrays. It keeps FFmpeg's scalers, which are slow to set up."""

    def __init__(self) -> None:
        from av.video.reformatter import VideoReformatter

        self._colour, self._grey = VideoReformatter(), VideoReformatter()

    def picture(self, frame: Frame) -> tuple[UInt8[np.ndarray, "H W 3"], float]:
        """The frame in RGB, and the width of one of its pixels over the height."""
        pixels = self._colour.reformat(frame.decoded, format="rgb24").to_ndarray()
        turns = _quarter_turns(frame)
        return np.rot90(pixels, turns), frame.pixel_aspect ** (-1 if turns % 2 else 1)

    def thumbnail(self, frame: Frame, side: int) -> UInt8[np.ndarray, "side side"]:
        small = self._grey.reformat(frame.decoded, side, side, "gray", interpolation="AREA")
        return np.rot90(small.to_ndarray(), _quarter_turns(frame)).copy()


def read_header(path: pathlib.Path) -> Header:
    with opened(path) as (container, stream):
        codec, rate = stream.codec_context, float(stream.average_rate or clocks.USUAL_RATE)
        duration_s = _declared_s(container)
        if clocks.is_broadcast(container) or clocks.is_bare(container):
            status = path.stat()
            duration_s = _measured_s(path.absolute(), status.st_size, status.st_mtime_ns)
        return Header(duration_s, codec.width * codec.height * rate)


@functools.lru_cache(4096)
def _measured_s(path: pathlib.Path, _size: int, _changed_ns: int) -> float:
    """The length of a file that states none, for which FFmpeg only guesses. Reads every packet."""
    with opened(path) as (container, stream):
        if clocks.is_bare(container):
            return sum(p.size > 0 for p in container.demux(stream)) * clocks.step_s(stream)
        clock = clocks.Clock(container)
        for _ in clock.packets():
            pass
        measured_s = clock.reached_s - (container.start_time or 0) / 1e6
        return measured_s if clock.has_jumped else max(measured_s, _declared_s(container))


def is_video(path: pathlib.Path) -> bool:
    """Whether FFmpeg finds moving pictures in the file. It would also draw a text or a photo."""
    try:
        with opened(path) as (container, stream):
            name = container.format.name
            is_still = name in ("tty", "bin", "image2") or name.endswith("_pipe")
            return not is_still and stream.codec_context.width > 0
    except UnreadableVideoError:
        return False


def frames(path: pathlib.Path, threads: int = 1, retime_avi: bool = True) -> Iterator[Frame]:
    """Every frame in order, one at a time. The last one's end is the video's duration.

    Args:
        retime_avi: If false, FFmpeg's guesses at an AVI's times stand, as in extractor version 1.
    """
    with opened(path) as (container, stream):
        if threads > 1:
            stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
        aspect = float(stream.sample_aspect_ratio or 1)
        step_s = clocks.step_s(stream)
        held, held_s, origin_s = None, 0.0, 0.0
        pictures = _decode(path, container, stream)
        for decoded in retimed_if_avi(container, pictures) if retime_avi else pictures:
            if held is None:
                origin_s = clock_origin_s(container, decoded)
                held_s = (decoded.time or 0.0) - origin_s
            else:
                if decoded.time is None:
                    start_s = held_s + step_s
                elif (start_s := decoded.time - origin_s) < held_s - 1:
                    # The clock starts again where two recordings were joined.
                    start_s = held_s + step_s
                    origin_s = decoded.time - start_s
                held_s = max(start_s, held_s)
                yield Frame(held, aspect, held_s)
            held = decoded
        if held is None:
            raise UnreadableVideoError(f"{path} has no frame that can be decoded. Copy it again.")
        last_s = float((getattr(held, "duration", 0) or 0) * stream.time_base)
        yield Frame(held, aspect, held_s + (last_s if last_s > 0 else step_s))


@contextlib.contextmanager
def reading(path: pathlib.Path) -> Iterator[None]:
    """Blames the file for FFmpeg's errors."""
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise UnreadableVideoError(
            f"{path} cannot be read as a video ({error.strerror}). Copy it again or leave it out."
        ) from error


@contextlib.contextmanager
def opened(path: pathlib.Path) -> Iterator[tuple[Any, Any]]:
    import av

    with reading(path):
        # A playlist that is named like a video must not make FFmpeg use the network.
        options: dict[str, Any] = {"container_options": {"protocol_whitelist": "file"}}
        if int(av.__version__.split(".")[0]) < 19:  # These fail on a title that is not UTF-8.
            options["metadata_errors"] = "replace"
        with av.open(path.absolute(), **options) as container:
            cover = av.stream.Disposition.attached_pic
            streams = [s for s in container.streams.video if not s.disposition & cover]
            if not streams:
                raise UnreadableVideoError(f"{path} has no video stream. Leave it out.")
            best = container.streams.best("video")
            stream = best if best in streams else streams[0]
            if (codec := stream.codec_context) is None:
                raise UnreadableVideoError(f"{path} has an unknown codec. Convert it to H.264.")
            if codec.width * codec.height > MAX_PIXELS:
                raise UnreadableVideoError(
                    f"{path} has frames of {codec.width} × {codec.height}; the limit is "
                    f"{MAX_PIXELS:,} pixels. Scale it down."
                )
            yield container, stream


def first_frame(path: pathlib.Path, container: Any, stream: Any) -> Any:
    if (first := next(_decode(path, container, stream), None)) is None:
        raise UnreadableVideoError(f"{path} has no frame that can be decoded. Copy it again.")
    return first


def packets(path: pathlib.Path, container: Any, stream: Any) -> Iterator[Any]:
    """The stream's packets, on one clock. A missing end is an error."""
    reached_s = 0.0
    clock = clocks.Clock(container) if clocks.is_broadcast(container) else None
    for packet in clock.packets() if clock else container.demux():
        if (time := packet.pts if packet.pts is not None else packet.dts) is not None:
            reached_s = max(reached_s, float((time + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == stream.index:
            yield packet
    if clock and clock.has_jumped:
        logger.info("%s: its clock jumps, and times run on from before each jump.", path)
    declared_s = 0 if clock or clocks.is_bare(container) else _declared_s(container)
    if 0 < reached_s < 0.95 * declared_s - 1:
        raise UnreadableVideoError(
            f"{path} is cut off at {reached_s:.1f} s of {declared_s:.1f} s. Copy it again, or "
            "keep what is there with `ffmpeg -i FILE -c copy NEW`."
        )


def _decode(path: pathlib.Path, container: Any, stream: Any) -> Iterator[Any]:
    """Passes over a few damaged packets, as players do."""
    import av

    count, damaged = 0, 0
    for packet in packets(path, container, stream):
        count += 1
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            damaged += 1
    if damaged > _MAX_DAMAGED_SHARE * count:
        raise UnreadableVideoError(
            f"{path} is corrupt: {damaged} of {count} frames cannot be decoded. Copy it again."
        )
    if damaged:
        logger.warning("%s: passed over %d damaged frames of %d.", path, damaged, count)


def clock_origin_s(container: Any, first: Any) -> float:
    """A player's clock starts with the earliest stream, and sound may precede the pictures."""
    if first.time is None or container.start_time is None:
        return first.time or 0.0
    return min(first.time, container.start_time / 1e6)


def retimed_if_avi(container: Any, pictures: Iterator[Any]) -> Iterator[Any]:
    """AVI stores no time of display, and FFmpeg's guesses are out of order where frames are.

    So frames are timed by when they leave the decoder. Those that it holds to the end get no time.
    """
    is_avi, delay = container.format.name == "avi", None
    for frame in pictures:
        if is_avi and delay is None and None not in (frame.dts, frame.pts):
            delay = frame.dts - frame.pts
        if delay is not None:
            frame.pts = None if frame.dts is None else frame.dts - delay
        yield frame


def _declared_s(container: Any) -> float:
    return max(container.duration or 0, 0) / 1e6


def _quarter_turns(frame: Frame) -> int:
    """Counter-clockwise, for both FFmpeg and NumPy."""
    return round(frame.decoded.rotation / 90) % 4
