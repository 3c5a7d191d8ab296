"""The time and peak memory of `python -m owtal_jax.extract`."""

import argparse
import io
import os
import pathlib
import subprocess
import sys
import tempfile
import time
from typing import Any, NamedTuple
from unittest import mock

import av
import numpy as np
from scipy import ndimage

from owtal_jax.core.encoders import decoding, pretrained
from owtal_jax.core.encoders.extractor import DEFAULT_STRIDE_S, Extractor
from tests import videos

PEER = pathlib.Path(__file__).with_name("video_peer.py")
_DECODE = """
import av, sys
container = av.open(sys.argv[1])
container.streams.video[0].codec_context.thread_type = "AUTO"
for _ in container.decode(video=0):
    pass
"""


class Usage(NamedTuple):
    """What a whole process uses, with its start-up and compilation."""

    wall_s: float
    cpu_s: float
    peak_mib: int


def run(*command: Any, **variables: str) -> Usage:
    with tempfile.TemporaryDirectory() as cache:
        began, environment = time.monotonic(), os.environ | variables | {"OWTAL_CACHE": cache}
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.monotonic() - began
    if status:
        raise SystemExit(f"{command} failed.")
    return Usage(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10)


def extract(paths: list[pathlib.Path], output: str, extractor: Extractor) -> Usage:
    flags = (f"--extractor={extractor.encoder}", f"--stride_s={extractor.stride_s}")
    return run(sys.executable, "-m", "owtal_jax.extract", *paths, f"--output={output}", *flags)


def least_cosine(ours: np.ndarray, theirs: np.ndarray) -> float:
    lengths = np.prod([np.linalg.norm(np.float64(x), axis=1) for x in (ours, theirs)], axis=0)
    return float(((np.float64(ours) * theirs).sum(axis=1) / lengths).min())


def agreement(folder: str, paths: list[pathlib.Path], per_snippet: int) -> float:
    """Of our snippets and the peer's frames, less the last 2 s, where each pads in its own way."""
    cosines = []
    for path in paths:
        theirs = np.load(f"{folder}/{path.stem}.npy")
        snippets = (len(theirs) - 1) // 8 * 8 // per_snippet
        theirs = theirs[: snippets * per_snippet].reshape(snippets, per_snippet, -1).mean(axis=1)
        with np.load(f"{folder}/{path.stem}.npz") as ours:
            cosines.append(least_cosine(ours["appearance"][:snippets], theirs))
    return min(cosines)


def speed(flags: argparse.Namespace) -> None:
    extractor = Extractor.of(flags.extractor, flags.stride_s)
    headers = list(map(decoding.read_header, flags.videos))
    video_s = sum(header.duration_s for header in headers)
    per_snippet = extractor.open_encoder().frames_per_snippet(extractor.steps)
    expected_s = extractor.cpu_seconds(headers)
    print(f"{extractor}: {video_s:.0f} s of video; `check` expects {expected_s:.0f} s of CPU time.")
    print("\n| | Time | CPU time | × real time | Peak memory | Over ours | Least cosine to ours |")
    print("|---" * 7 + "|")

    def report(name: str, usage: Usage, comparison: str) -> None:
        times = f"{usage.wall_s:.1f} s | {usage.cpu_s:.1f} s | {video_s / usage.wall_s:.1f}"
        print(f"| {name} | {times} | {usage.peak_mib:,} MiB | {comparison} |", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        report("`extract`", ours := extract(flags.videos, scratch, extractor), "|")
        # Where the processor lacks bfloat16, a user would not choose it, and neither do we.
        dtypes = ("float32", "bfloat16") if pretrained.cpu_has_bfloat16() else ("float32",)
        for dtype in dtypes if flags.torch_python else ():
            command = (flags.torch_python, PEER, f"--dtype={dtype}", extractor.encoder, scratch)
            peer = run(*command, "extract", str(extractor.stride_s / per_snippet), *flags.videos)
            ratio, cosine = peer.wall_s / ours.wall_s, agreement(scratch, flags.videos, per_snippet)
            report(f"`transformers`, {dtype}", peer, f"{ratio:.2f}× | {cosine:.4f}")


def write_footage(path: pathlib.Path, seconds: int) -> pathlib.Path:
    """A pan over a noisy texture: 1080p at 30 fps, in libx264's default structure at 6 Mbit/s.

    Ten seconds are encoded, and their packets repeated.
    """
    rng, once = np.random.default_rng(0), io.BytesIO()
    ground = ndimage.gaussian_filter(rng.normal(128, 500, (1400, 2600, 3)), (4, 4, 0))
    ground = ground.clip(4, 250).astype(np.uint8)
    with av.open(once, "w", format="mp4") as container:
        options = {"preset": "veryfast", "b": "6M"}
        stream = container.add_stream("libx264", 30, options, width=1920, height=1080)
        for at in range(300):
            picture = ground[at : at + 1080, 2 * at : 2 * at + 1920]
            noisy = picture + rng.integers(0, 5, picture.shape, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy, "rgb24")))
        container.mux(stream.encode())
    with av.open(path, "w") as container:
        for start_s in range(0, seconds, 10):
            with av.open(io.BytesIO(once.getvalue())) as source:
                if not start_s:
                    stream = container.add_stream_from_template(source.streams.video[0])
                for packet in filter(lambda packet: packet.size, source.demux()):
                    shift, packet.stream = int(start_s / packet.time_base), stream
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    container.mux(packet)
    return path


def against_decoding(flags: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        with mock.patch.multiple(videos, PATCH=32, SIDE=224):
            encoder = flags.extractor or videos.tiny_encoder(f"{scratch}/encoder", "xclip")
        if not flags.video.exists():
            write_footage(flags.video, flags.seconds)
        alone = run(sys.executable, "-c", _DECODE, flags.video)
        extractor = Extractor.of(str(encoder), flags.stride_s)
        ours = extract([flags.video], f"{scratch}/features", extractor)
    print(f"FFmpeg: {alone.wall_s:.1f} s. `extract`: {ours.wall_s:.1f} s in {ours.peak_mib} MiB,")
    print(f"which is {ours.wall_s / alone.wall_s:.2f} times as long.")


def memory(flags: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        encoder, peaks = flags.extractor or videos.tiny_encoder(f"{scratch}/encoder", "xclip"), []
        for minutes in (6, 60):
            draw = videos.scene([("slide", 0, 60 * minutes)], size=(180, 320))
            video = videos.write_video(f"{scratch}/{minutes}.mp4", draw, 60 * minutes, fps=3)
            extractor = Extractor.of(str(encoder), flags.stride_s)
            peaks.append(extract([video], f"{scratch}/features", extractor).peak_mib)
    print(f"Peak memory: {peaks[0]} MiB for 6 minutes, {peaks[1]} MiB for 60")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    peak = commands.add_parser("memory", help="on generated video; a tiny encoder by default")
    timing = commands.add_parser("speed", help="on videos of yours")
    timing.add_argument("videos", nargs="+", type=pathlib.Path)
    timing.add_argument("--torch_python", help="also time video_peer.py with this interpreter")
    floor = commands.add_parser("decoding", help="beside FFmpeg alone; a tiny encoder by default")
    floor.add_argument("video", type=pathlib.Path, help="is generated if it does not exist")
    floor.add_argument("--seconds", type=int, default=600)
    for command, action in ((peak, memory), (timing, speed), (floor, against_decoding)):
        command.add_argument("--extractor")
        command.add_argument("--stride_s", type=float, default=DEFAULT_STRIDE_S)
        command.set_defaults(run=action)
    flags = parser.parse_args()
    flags.run(flags)


if __name__ == "__main__":
    main()
