"""Part of a video file as an mp4 that any player opens: H.264, upright, with its sound."""

import dataclasses
import fractions
import heapq
import pathlib
from collections.abc import Iterator
from typing import Any

import av
import numpy as np
from jaxtyping import Float

from owtal_jax.core.encoders import clocks, decoding
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

_MARK = "Cut by owtal-jax"
_TICK = fractions.Fraction(1, 90_000)
_SAMPLE_RATE = 48_000
_SLIVER_S = 1e-3  # A frame that is on screen for less is there only by rounding.
_JITTER_S = 0.03  # Sound that is out by less is taken to run on.
_LEAD_S = 0.25  # Sound decoders need some packets to settle.
_SEEK_MARGIN_S = 2.0
_BT601 = 6  # FFmpeg's number for the matrix by which RGB is converted here.
# Without reordered frames, the clip starts at 0 in players that ignore edit lists.
_H264 = {"preset": "veryfast", "crf": "20", "bf": "0"}

_Timed = tuple[float, Any]  # Seconds into the clip, and a packet of it.


@dataclasses.dataclass(frozen=True)
class _Part:
    """What to cut. `start_s` is on the file's own clock, which need not begin at 0."""

    source: pathlib.Path
    start_s: float
    length_s: float


def cut(source: pathlib.Path, start_s: float, end_s: float, target: files.PathLike) -> None:
    """Writes what a player shows between two times. It encodes anew, so any frame can be first."""
    with decoding.opened(source) as (container, stream):
        first = decoding.first_frame(source, container, stream)
        part = _Part(source, decoding.clock_origin_s(container, first) + start_s, end_s - start_s)
        size = [first.width * float(stream.sample_aspect_ratio or 1), first.height]
        rate, sound = stream.guessed_rate or 25, _sound_stream(container)
        layout = sound and ("mono" if sound.codec_context.layout.nb_channels == 1 else "stereo")
    turns = round(first.rotation / 90)
    width, height = (max(2 * round(side / 2), 2) for side in size[:: -1 if turns % 2 else 1])
    with (
        files.replacing(target) as partial,
        av.open(f"file:{partial}", "w", "mp4", options={"movflags": "faststart"}) as clip,
    ):
        clip.metadata["comment"] = _MARK
        video: Any = clip.add_stream("libx264", rate, _H264, width=width, height=height)
        video.codec_context.pix_fmt, video.codec_context.colorspace = "yuv420p", _BT601
        video.time_base = video.codec_context.time_base = _TICK
        tracks = [_encode_pictures(part, video)]
        if layout:
            tracks.append(_encode_sound(part, clip.add_stream("aac", _SAMPLE_RATE, layout=layout)))
        for _, packet in heapq.merge(*tracks, key=lambda timed: timed[0]):
            clip.mux(packet)


def was_cut(path: pathlib.Path) -> bool:
    """Whether `cut` wrote this file."""
    try:
        with decoding.opened(path) as (container, _):
            return container.metadata.get("comment") == _MARK
    except InputError:
        return False


def frame_at(source: pathlib.Path, time_s: float) -> decoding.Frame:
    """The frame that a player shows at this time, or the last one."""
    with decoding.opened(source) as (container, stream):
        first = decoding.first_frame(source, container, stream)
        origin_s = decoding.clock_origin_s(container, first)
        aspect = float(stream.sample_aspect_ratio or 1)
    for _, _, decoded in _shown(_Part(source, origin_s + time_s, 0.0)):
        return decoding.Frame(decoded, aspect, time_s)
    raise InputError(f"{source} has no frame at {time_s:g} s. Check that it plays.")


def _encode_pictures(part: _Part, encoder: Any) -> Iterator[_Timed]:
    durations: dict[int, int] = {}

    def encode(frame: Any) -> Iterator[_Timed]:
        for packet in encoder.encode(frame):
            packet.duration = durations.pop(packet.pts)  # The last one's sets the clip's length.
            yield float(packet.pts * _TICK), packet

    is_empty, converter = True, decoding.Converter()
    for start_s, end_s, decoded in _shown(part):
        pixels, _ = converter.picture(decoding.Frame(decoded, 1.0, end_s))
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
        frame.pts, frame.time_base, is_empty = round(start_s / _TICK), _TICK, False
        durations[frame.pts] = max(round(end_s / _TICK) - frame.pts, 1)
        yield from encode(frame)
    if is_empty:
        raise InputError(f"{part.source} has no frame at the time of a clip. Check that it plays.")
    yield from encode(None)


def _shown(part: _Part) -> Iterator[tuple[float, float, Any]]:
    """Each frame of the part, with the times in the clip between which it is on screen."""
    with decoding.opened(part.source) as (container, stream):
        step_s = clocks.step_s(stream)
        held, held_s, time_s = None, 0.0, -part.start_s - step_s
        frames = _decoded(_packets(container, stream, part.start_s))
        for frame in decoding.retimed_if_avi(container, frames):
            time_s = time_s + step_s if frame.time is None else frame.time - part.start_s
            if held is not None and time_s > max(part.length_s - _SLIVER_S, _SLIVER_S):
                break
            if held is not None and time_s > held_s + _SLIVER_S:
                yield held_s, time_s, held
                held_s = time_s
            held = frame
        if held is not None:
            yield held_s, part.length_s, held


def _encode_sound(part: _Part, encoder: Any) -> Iterator[_Timed]:
    """Exactly as long as the clip, with silence wherever the file has no sound."""
    layout = encoder.codec_context.layout
    total, written = round(part.length_s * _SAMPLE_RATE), 0

    def encode(samples: Float[np.ndarray, "channels N"]) -> Iterator[_Timed]:
        nonlocal written
        if (samples := np.ascontiguousarray(samples[:, : total - written])).size:
            frame = av.AudioFrame.from_ndarray(samples, "fltp", layout.name)
            frame.sample_rate, frame.pts = _SAMPLE_RATE, written
            written += samples.shape[1]
            yield from ((written / _SAMPLE_RATE, packet) for packet in encoder.encode(frame))

    def silence(until: int) -> Iterator[_Timed]:
        while (missing := min(until, total) - written) > 0:
            yield from encode(
                np.zeros((layout.nb_channels, min(missing, _SAMPLE_RATE)), np.float32)
            )

    for time_s, samples in _heard(part, layout.name):
        at = round(time_s * _SAMPLE_RATE)
        if written and abs(at - written) < _JITTER_S * _SAMPLE_RATE:
            at = written
        yield from silence(at)
        if written == total:
            break
        yield from encode(samples[:, written - at :])
    yield from silence(total)
    yield from ((part.length_s, packet) for packet in encoder.encode())


def _heard(part: _Part, layout: str) -> Iterator[tuple[float, Float[np.ndarray, "channels N"]]]:
    """Runs of samples from just before the part, each with its time in the clip."""
    with decoding.opened(part.source) as (container, _):
        resampler, form, time_s = None, None, -part.start_s
        for frame in _decoded(
            _packets(container, _sound_stream(container), part.start_s - _LEAD_S)
        ):
            # Broadcasts change their channels from one programme to the next.
            if form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
                resampler = av.AudioResampler("fltp", layout, _SAMPLE_RATE)
            assert resampler
            for run in resampler.resample(frame):
                time_s = time_s if run.time is None else run.time - part.start_s
                yield time_s, run.to_ndarray()
                time_s += run.samples / _SAMPLE_RATE


def _sound_stream(container: Any) -> Any:
    best = container.streams.best("audio")
    return best if best and best.codec_context and best.codec_context.sample_rate else None


def _packets(container: Any, stream: Any, from_s: float) -> Iterator[Any]:
    """A stream's packets from the last key frame at or before a time."""
    can_seek = clocks.can_seek(container)
    if can_seek and from_s - _SEEK_MARGIN_S > (container.start_time or 0) / av.time_base:
        container.seek(int((from_s - _SEEK_MARGIN_S) * av.time_base))
    packets = (p for p in clocks.Clock(container).packets() if p.stream.index == stream.index)
    since_key: list[Any] = []
    for packet in packets:
        time = packet.dts if packet.pts is None else packet.pts
        is_before = time is not None and time * stream.time_base <= from_s
        if is_before and packet.is_keyframe:
            since_key.clear()
        since_key.append(packet)
        if time is not None and not is_before:
            break
    yield from since_key
    yield from packets


def _decoded(packets: Iterator[Any]) -> Iterator[Any]:
    for packet in packets:
        try:
            yield from packet.decode()
        except av.InvalidDataError:  # Players pass over a damaged packet too.
            continue
