"""Turns video files into features, one .npz file a video. Finished videos are skipped."""

import argparse
import contextlib
import pathlib
from collections.abc import Mapping

import jax

from owtal_jax.core import cli, crop
from owtal_jax.core.config import settings
from owtal_jax.core.config.options import RuntimeOptions
from owtal_jax.core.encoders.extractor import DEFAULT_STRIDE_S, VERSION, Extractor
from owtal_jax.core.encoders.partial import Share
from owtal_jax.core.encoders.pretrained import XCLIP
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.formats import extracted, video_files
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.runtime.process import keep_compiled_programs
from owtal_jax.core.storage import files

# The launchers give these as they do to `train`.
_RUNTIME_KEYS = ("platform", "devices", "cluster", "coordinator", "processes", "process_id")
# The processes of a cluster leave it together, however unequal their shares turn out.
_PATIENCE_S = 7 * 24 * 3600


def main() -> None:
    flags = _parse_flags()
    folder = pathlib.Path(flags.output).expanduser()
    if files.is_remote(flags.output) or folder.is_file():
        raise InputError(f"--output={flags.output} must be a folder on a disk.")
    given = {key: value for key, value in vars(flags).items() if key in _RUNTIME_KEYS}
    runtime = settings.read(RuntimeOptions, given, "runtime")
    sides = [settings.convert(side, float, "--crop") for side in files.split_list(flags.crop)]
    part = crop.checked(sides, "--crop")
    videos = video_files.find_videos(flags.videos)
    version = flags.extractor_version
    extractor = Extractor.of(
        flags.extractor,
        flags.stride_s,
        extracted.version_in(folder) if version is None else version,
        part,
    )
    extracted.check_folder(folder, extractor)
    keep_compiled_programs()
    devices = Devices.configured(runtime, _PATIENCE_S)
    names, shares = set(videos), _shares(videos)
    targets = {
        video: folder / f"{video}.npz" for video in sorted(shares) if not shares[video].number
    }
    for video, target in targets.items():
        if target.stem not in names:
            video_files.adopt_flat_features(folder / target.name, target, videos[video])
    with devices.in_use():
        sources = {folder / f"{video}.npz": videos[video] for video in shares}
        by_target = dict(zip(sources, shares.values(), strict=True))
        outcomes = dict(video_files.extract_missing(sources, extractor, by_target))

    def was_new(target: pathlib.Path) -> bool:
        if isinstance(outcome := outcomes[target], InputError):
            raise outcome
        return outcome

    made, failures = cli.each(targets, was_new)
    new = sum(made.values())
    print(f"Extracted {new} videos to {folder}; {len(made) - new} were already there.")
    if failures:
        raise failures


def _parse_flags() -> argparse.Namespace:
    parser = cli.parser("owtal_jax.extract", __doc__)
    add = parser.add_argument
    add("videos", nargs="+", metavar="VIDEOS", help="video files, or folders")
    add("--output", required=True, metavar="DIR", help="a folder for the features")
    add("--extractor", metavar="NAME", help=f"a name on the Hub, or a folder (default: {XCLIP})")
    add("--stride_s", type=float, help=f"seconds between rows (default: {DEFAULT_STRIDE_S})")
    add(
        "--extractor_version",
        type=int,
        metavar="N",
        help=f"that of a model's features (default: of those in DIR, or else {VERSION})",
    )
    add(
        "--crop",
        default="",
        metavar="L,T,R,B",
        help="the part to encode, as shares of the frame: 0,0,0.5,1 is the left half",
    )
    runtime = parser.add_argument_group("devices and processes, as in docs/settings.md")
    for key in _RUNTIME_KEYS:
        runtime.add_argument(f"--config.runtime.{key}", dest=key, default=argparse.SUPPRESS)
    return parser.parse_intermixed_args()


def _shares(videos: Mapping[str, pathlib.Path]) -> dict[str, Share]:
    """This process's videos, dealt out from the largest down. All help with a very large one."""

    def size(video: str) -> int:
        with contextlib.suppress(OSError):  # It is named when it is read.
            return videos[video].stat().st_size
        return 0

    order = sorted(videos, key=lambda video: (-size(video), video))
    own, count, shares = jax.process_index(), jax.process_count(), {}
    large = sum(map(size, order)) / count / 2
    for place, video in enumerate(order):
        if (number := (own - place) % count) == 0 or size(video) > large:
            shares[video] = Share(number, count if size(video) > large else 1)
    return shares


if __name__ == "__main__":
    cli.run(main)
