"""Turns video files into features, one .npz file a video. Finished videos are skipped."""

import pathlib

from owtal_jax.core import cli
from owtal_jax.core.encoders.extractor import DEFAULT_STRIDE_S, Extractor
from owtal_jax.core.encoders.pretrained import DINOV2, SIGLIP
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.formats import extracted, video_files
from owtal_jax.core.runtime.process import keep_compiled_programs
from owtal_jax.core.storage import files


def main() -> None:
    parser = cli.parser("owtal_jax.extract", __doc__)
    parser.add_argument("videos", nargs="+", metavar="VIDEOS", help="video files, or folders")
    parser.add_argument("--output", required=True, metavar="DIR", help="a folder for the features")
    parser.add_argument(
        "--extractor", metavar="NAME", help=f"{DINOV2} (default), {SIGLIP}, or a folder with one"
    )
    parser.add_argument(
        "--stride_s", type=float, help=f"seconds between rows (default: {DEFAULT_STRIDE_S})"
    )
    flags = parser.parse_intermixed_args()
    folder = pathlib.Path(flags.output).expanduser()
    if files.is_remote(flags.output) or folder.is_file():
        raise InputError(f"--output={flags.output} must be a folder on a disk.")
    videos = video_files.find_videos(flags.videos)
    extractor = Extractor.of(flags.extractor, flags.stride_s)
    extracted.check_folder(folder, extractor)
    keep_compiled_programs()
    made, failures = cli.each(
        {video: (file, folder / f"{video}.npz") for video, file in videos.items()},
        lambda paths: video_files.extract_unless_done(*paths, extractor),
    )
    new = sum(made.values())
    print(f"Extracted {new} videos to {folder}; {len(made) - new} were already there.")
    if failures:
        raise failures


if __name__ == "__main__":
    cli.run(main)
