"""The CPU time and peak memory of `python -m owtal_jax.extract`."""

import argparse
import os
import pathlib
import resource
import subprocess
import sys
import tempfile

from owtal_jax.core.encoders import decoding
from owtal_jax.core.encoders.extractor import DEFAULT_STRIDE_S, Extractor
from tests import videos


def extract(video: pathlib.Path, *flags: str) -> resource.struct_rusage:
    """What the whole command uses, with its start-up and compilation."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "owtal_jax.extract", video, f"--output={scratch}", *flags]
        process = subprocess.Popen(command, env=os.environ | {"OWTAL_CACHE": scratch})
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{video} failed.")
    return usage


def speed(flags: argparse.Namespace) -> None:
    extractor = Extractor.of(flags.extractor, flags.stride_s)
    header = decoding.read_header(flags.video)
    usage = extract(flags.video, f"--extractor={extractor.encoder}", f"--stride_s={flags.stride_s}")
    cpu_s = usage.ru_utime + usage.ru_stime
    print(
        f"{extractor}: {header.duration_s:.0f} s of video in {cpu_s:.1f} s of CPU time (`check` "
        f"expects {extractor.cpu_seconds([header]):.0f} s), {header.duration_s / cpu_s:.1f} "
        f"hours per CPU hour, peak memory {usage.ru_maxrss >> 10} MiB"
    )


def memory(flags: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        encoder, peaks = flags.extractor or videos.tiny_encoder(f"{scratch}/encoder"), []
        for minutes in (6, 60):
            draw = videos.scene([("slide", 0, 60 * minutes)], size=(180, 320))
            video = videos.write_video(f"{scratch}/{minutes}.mp4", draw, 60 * minutes, fps=3)
            usage = extract(video, f"--extractor={encoder}", f"--stride_s={flags.stride_s}")
            peaks.append(usage.ru_maxrss >> 10)
    print(f"Peak memory: {peaks[0]} MiB for 6 minutes, {peaks[1]} MiB for 60")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    peak = commands.add_parser("memory", help="on generated video; a tiny encoder by default")
    timing = commands.add_parser("speed", help="on a video of yours")
    timing.add_argument("video", type=pathlib.Path)
    for command, run in ((peak, memory), (timing, speed)):
        command.add_argument("--extractor")
        command.add_argument("--stride_s", type=float, default=DEFAULT_STRIDE_S)
        command.set_defaults(run=run)
    flags = parser.parse_args()
    flags.run(flags)


if __name__ == "__main__":
    main()
