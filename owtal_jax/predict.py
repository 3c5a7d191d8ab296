"""Finds the actions in videos with a trained model."""

import os
from collections.abc import Callable, Sequence

from owtal_jax.core import annotations, cli
from owtal_jax.core.annotations.ids import IdIndex
from owtal_jax.core.errors import InputError, some, suggest
from owtal_jax.core.features import clips
from owtal_jax.core.runtime.process import keep_compiled_programs
from owtal_jax.localization.model import Model
from owtal_jax.localization.predictor import Predictor
from owtal_jax.localization.reporting.outputs import WRITERS, format_detections
from owtal_jax.localization.types import Predictions, VideoPrediction


def main() -> None:
    parser = cli.parser("owtal_jax.predict", __doc__)
    cli.add_model_flags(parser)
    clips.add_flags(parser)
    parser.add_argument(
        "--output", metavar="FILE", help=f"instead of printing: {', '.join(WRITERS)}"
    )
    parser.add_argument("--all", action="store_true", help="the full ranking, as mAP needs it")
    parser.add_argument("--annotations", metavar="TAGS", help="find only each video's own tags")
    flags = parser.parse_intermixed_args()
    write = cli.by_extension(WRITERS, flags.output)
    if write and flags.annotations and _same_file(flags.output, flags.annotations):
        raise InputError(f"--output would overwrite the tags in {flags.output}. Give another name.")
    keep_compiled_programs()
    model = Model.load(flags.model, flags.trust)
    tags_of = None if flags.annotations is None else _tags(flags.annotations, model.classes)
    readers = clips.from_flags(flags, model.features)
    predictor = Predictor(model)
    media = {}

    def predict(video: str) -> VideoPrediction:
        tags = tags_of(video) if tags_of else None  # First, as reading a video takes long.
        clip = readers[video]()
        if clip.media:
            media[video] = clip.media
        return predictor(clip, tags, flags.all)

    videos, failures = cli.each({video: video for video in readers}, predict)
    stride_s = None if flags.duration_s or flags.durations else model.features.stride_s
    predictions = Predictions(model.classes, videos, model.threshold, flags.stride_s or stride_s)
    if write:
        write(flags.output, predictions, media)
    else:
        print(format_detections(predictions))
    if failures:
        raise failures


def _same_file(one: str, other: str) -> bool:
    return os.path.realpath(os.path.expanduser(one)) == os.path.realpath(os.path.expanduser(other))


def _tags(path: str, classes: Sequence[str]) -> Callable[[str], Sequence[str]]:
    """Looks up a video's tags, which must be classes of the model."""
    tags = {video.id: video.labels for video in annotations.read_videos([path])}
    index = IdIndex(tags)

    def tags_of(video: str) -> Sequence[str]:
        if (row := index.find(video)) is None:
            raise InputError(
                f"{path} has no row for {video}, or several that fit; it lists {some(tags, 3)}. "
                "Give the video one row, with a blank tag if it shows no action."
            )
        for tag in tags[row]:
            if tag not in classes:
                raise InputError(
                    f"{path} tags {row} with {tag!r}, which the model was not trained on. "
                    + suggest(tag, classes)
                )
        return tags[row]

    return tags_of


if __name__ == "__main__":
    cli.run(main)
