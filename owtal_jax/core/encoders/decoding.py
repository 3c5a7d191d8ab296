"""The frames of a video file, by the time at which they are shown."""

import contextlib
import dataclasses
import functools
import logging
import pathlib
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from owtal_jax.core import crop
from owtal_jax.core.encoders import clocks, truncation
from owtal_jax.core.errors import EmptyVideoError

MAX_PIXELS = 8192 * 8192
_MAX_DAMAGED_SHARE = 0.1
# By their numbers in ITU-T H.273, the colour matrices that FFmpeg does not convert to RGB.
_OTHER_MATRICES = {8: "YCgCo", 10: "BT.2020 with constant luminance", 14: "ICtCp"}
_OTHER_MATRICES |= {number: f"number {number} of H.273" for number in (3, 11, 12, 13, 15, 16, 17)}

logger = logging.getLogger(__name__)


class UnreadableVideoError(EmptyVideoError):
    """A corrupt file, or one without pictures."""


@dataclasses.dataclass(frozen=True)
class Header:
    """A video's length, and the work of decoding it."""

    duration_s: float
    pixels_per_s: float


@dataclasses.dataclass(frozen=True)
class Frame:
    """A frame that stays on screen until `end_s`, counted from where a player starts."""

    decoded: Any
    pixel_aspect: float
    end_s: float


class Selection(NamedTuple):
    """Which frames to decode, by their presentation timestamps. Others may be given too.

    Attributes:
        key: The key frame to start at, which spares all before it.
        origin_s: Of the player's clock, which only the file's first frame can tell.
    """

    needed: Container[int] | None = None
    key: int | None = None
    origin_s: float = 0.0


class Converter:
    """Frames as a player shows them, or a part of that. It keeps FFmpeg's scalers, for speed.

    Args:
        width: FFmpeg narrows a far wider frame to about this, if it is to be squeezed whole.
    """

    def __init__(self, part: crop.Crop = (), width: int | None = None) -> None:
        from av.video.reformatter import VideoReformatter

        self._part, self._width = part, None if part else width
        self._narrow, self._colour, self._grey = (VideoReformatter() for _ in range(3))

    def picture(self, frame: Frame) -> tuple[UInt8[np.ndarray, "H W 3"], float]:
        """The frame in RGB, and the width of one of its pixels over the height, unless narrowed."""
        decoded = frame.decoded
        if self._width and decoded.format.name.startswith("yuv"):
            # Averaging whole pixels, in one direction, is what changes the features least.
            narrower = decoded.width // max(round(decoded.width / self._width), 1)
            decoded = self._narrow.reformat(decoded, narrower, interpolation="AREA")
        pixels = self._colour.reformat(decoded, format="rgb24").to_ndarray()
        aspect = frame.pixel_aspect ** (-1 if _quarter_turns(frame.decoded) % 2 else 1)
        return crop.apply(self._part, _as_shown(pixels, frame.decoded)), aspect

    def thumbnail(self, frame: Frame, side: int) -> UInt8[np.ndarray, "side side"]:
        if not self._part:
            small = self._grey.reformat(frame.decoded, side, side, "gray", interpolation="AREA")
            return _as_shown(small.to_ndarray(), frame.decoded).copy()
        grey = self._grey.reformat(frame.decoded, format="gray").to_ndarray()
        part = Image.fromarray(crop.apply(self._part, _as_shown(grey, frame.decoded)))
        return np.asarray(part.resize((side, side), Image.Resampling.BOX))


def read_header(path: pathlib.Path) -> Header:
    with opened(path) as (_, stream):
        codec, rate = stream.codec_context, float(stream.average_rate or clocks.USUAL_RATE)
        return Header(duration_s(path), codec.width * codec.height * rate)


def duration_s(path: pathlib.Path) -> float:
    """From where a player starts to the end of the last frame. A missing end is an error.

    It is measured, as what a file declares may include a late start or sound that goes on.
    """
    with opened(path):
        status = path.stat()
    return _duration_s(path.absolute(), status.st_size, status.st_mtime_ns)


@functools.lru_cache(4096)
def _duration_s(path: pathlib.Path, _size: int, _changed_ns: int) -> float:
    with opened(path) as (container, stream):
        origin_s = clock_origin_s(container, first_frame(path, container, stream))
    # The packets after the last key frame tell it quickly, if the file can be sought in.
    with contextlib.suppress(UnreadableVideoError), opened(path) as (container, stream):
        if container.duration and clocks.can_seek(container):
            container.seek(max(container.start_time or 0, 0) + container.duration)
            if end_s := _end_s(path, container, stream):
                return round(end_s - origin_s, 6)
    with opened(path) as (container, stream):
        return round(_end_s(path, container, stream) - origin_s, 6)


def _end_s(path: pathlib.Path, container: Any, stream: Any) -> float:
    start_s, end_s, step_s = -float("inf"), 0.0, clocks.step_s(stream)
    is_bare, is_avi = clocks.is_bare(container), container.format.name == "avi"
    for packet in packets(path, container, stream):
        time = packet.dts if is_avi or packet.pts is None else packet.pts
        if not packet.size or packet.is_discard:
            continue
        if is_bare or time is None:
            end_s += step_s
        elif (time_s := float(time * stream.time_base)) > start_s:
            start_s = time_s
            end_s = start_s + (float((packet.duration or 0) * stream.time_base) or step_s)
    return end_s


def is_mirrored(decoded: Any) -> bool:
    """Whether the frame's display matrix reflects it."""
    from av.sidedata.sidedata import SideDataContainer

    # A frame's own `side_data` would be a reference cycle, which keeps its pixels in memory.
    matrix: Any = SideDataContainer(decoded).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return False
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    return a * d < b * c


def is_video(path: pathlib.Path) -> bool:
    """Whether FFmpeg finds moving pictures in the file. It would also draw a text or a photo."""
    try:
        with opened(path) as (container, stream):
            name = container.format.name
            is_still = name in ("tty", "bin", "image2") or name.endswith("_pipe")
            return not is_still and stream.codec_context.width > 0
    except UnreadableVideoError:
        return False


def frames(
    path: pathlib.Path,
    threads: int = 1,
    retime_avi: bool = True,
    selection: Selection = Selection(),  # noqa: B008
    damaged: list[int] | None = None,
) -> Iterator[Frame]:
    """Every frame in order, one at a time. The last one's end is the video's duration.

    Args:
        retime_avi: If false, FFmpeg's guesses at an AVI's times stand, as in extractor version 1.
        damaged: Gets the places of damaged packets, for a caller that will `check_damage` itself.
    """
    with opened(path) as (container, stream):
        if threads > 1:
            stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
        aspect = float(stream.sample_aspect_ratio or 1)
        step_s = clocks.step_s(stream)
        held, held_s, origin_s = None, 0.0, selection.origin_s
        if selection.key is not None:
            container.seek(selection.key, stream=stream)
        pictures = _decode(path, container, stream, selection.needed, damaged)
        for decoded in retimed_if_avi(container, pictures) if retime_avi else pictures:
            if held is None:
                if selection.key is None:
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
            if matrix := _OTHER_MATRICES.get(codec.colorspace):
                raise UnreadableVideoError(
                    f"{path} has a colour matrix that cannot be converted to RGB here ({matrix}). "
                    "Export it again with the matrix of BT.709."
                )
            yield container, stream


def first_frame(path: pathlib.Path, container: Any, stream: Any) -> Any:
    if (first := next(_decode(path, container, stream), None)) is None:
        raise UnreadableVideoError(f"{path} has no frame that can be decoded. Copy it again.")
    return first


def packets(path: pathlib.Path, container: Any, stream: Any, log: bool = False) -> Iterator[Any]:
    """The stream's packets, on one clock. A missing end is an error.

    Args:
        log: Whether to tell the user that the clock jumps.
    """
    reach = truncation.Reach(path, container, stream)
    clock = clocks.Clock(container) if clocks.is_broadcast(container) else None
    for packet in clock.packets() if clock else container.demux():
        reach.add(packet)
        if packet.stream.index == stream.index:
            yield packet
    if log and clock and clock.has_jumped:
        logger.info("%s: its clock jumps, and times run on from before each jump.", path)
    if short := reach.shortfall():
        raise UnreadableVideoError(
            f"{path} is cut off at {short[0]:.2f} s of {short[1]:.2f} s. Copy it again, or "
            "keep what is there with `ffmpeg -i FILE -c copy NEW`."
        )


def can_start_at(path: pathlib.Path, key: int) -> bool:
    """Whether the file's word holds that a picture there depends on no earlier one."""
    with contextlib.suppress(UnreadableVideoError), opened(path) as (container, stream):
        container.seek(key, stream=stream)
        first = next(_decode(path, container, stream, damaged=[]), None)
        return bool(first and first.key_frame and first.pts is not None and first.pts <= key)
    return False


def _decode(
    path: pathlib.Path,
    container: Any,
    stream: Any,
    needed: Container[int] | None = None,
    damaged: list[int] | None = None,
) -> Iterator[Any]:
    """Passes over a few damaged packets, as players do."""
    import av

    count, places, codec = 0, [] if damaged is None else damaged, stream.codec_context
    for packet in packets(path, container, stream, log=True):
        count += 1
        # Once there is damage, all are tried, so that its extent is known.
        is_needed = needed is None or places or not packet.size or packet.pts in needed
        if codec.name == "h264":  # In HEVC, a higher layer may refer to a "non-reference" frame.
            codec.skip_frame = "DEFAULT" if is_needed else "NONREF"
        try:
            yield from packet.decode() if is_needed or not codec.codec.intra_only else ()
        except av.InvalidDataError:
            places.append(packet.pos or count)
    if damaged is None:
        check_damage(path, len(places), count)


def check_damage(path: pathlib.Path, damaged: int, count: int) -> None:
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


def _as_shown(pixels: UInt8[np.ndarray, "H W ..."], decoded: Any) -> UInt8[np.ndarray, "h w ..."]:
    """FFmpeg's angle is that of the x axis, so what a reflection leaves to do is to flip y."""
    return np.rot90(pixels[::-1] if is_mirrored(decoded) else pixels, _quarter_turns(decoded))


def _quarter_turns(decoded: Any) -> int:
    """Counter-clockwise, for both FFmpeg and NumPy."""
    return round(decoded.rotation / 90) % 4
