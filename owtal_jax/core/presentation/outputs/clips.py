"""A folder with an mp4 for each span."""

import logging
import pathlib
import unicodedata
from collections.abc import Sequence

from owtal_jax.core import cli
from owtal_jax.core.errors import InputError, counted
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.presentation.outputs.spans import Span, VideoSpans
from owtal_jax.core.storage import files, receipts

_NAME_BYTES = 90  # For the video and for the label, of a file name's 255.

logger = logging.getLogger(__name__)


def check(folder: str, inputs: Sequence[str]) -> None:
    """Refuses, before any work, a place that can hold no clips, or inputs that can give none."""
    place = pathlib.Path(folder).expanduser().resolve()
    nearest = next(path for path in (place, *place.parents) if path.exists())
    if not folder or files.is_remote(folder) or not nearest.is_dir():
        raise InputError(f"--clips={folder} cannot be a folder on this machine. Give another name.")
    for path in inputs:
        if not FeatureSource([path]).videos:
            raise InputError(
                f"--clips needs video files to cut, but {path} holds features. Give the videos "
                "themselves, or leave out --clips."
            )
        if pathlib.Path(path).expanduser().resolve() in place.parents:
            logger.warning("%s lies in %s, so its clips will count as videos there.", folder, path)


def write(folder: files.PathLike, videos: Sequence[VideoSpans]) -> list[pathlib.Path]:
    """Cuts each span from its video's `media`, and returns the files in the spans' order.

    A clip replaces only one of the same video. If a video cannot be cut, the others are finished.
    """
    from owtal_jax.core.presentation import cutting  # Prediction from features needs no FFmpeg.

    place, taken = pathlib.Path(folder).expanduser(), set[str]()
    plans = [[place / _name(video, span, taken) for span in video.spans] for video in videos]
    targets = [target for plan in plans for target in plan]
    sources = {video.media.resolve() for video in videos if video.media}
    origins = [_fingerprint(video.media) for video in videos]
    for origin, plan in zip(origins, plans, strict=True):
        for target in plan:
            is_own = receipts.is_replaceable(
                target, lambda file: cutting.was_cut(pathlib.Path(file)), origin
            )
            if target.resolve() in sources or not is_own:
                raise InputError(
                    f"A clip would replace {target}. Move it, or give another --clips."
                )

    def cut_all(at: int) -> None:
        video = videos[at]
        for span, target in zip(video.spans, plans[at], strict=True):
            if video.media is None:
                raise InputError(f"{video.id} has no video file to cut. Give the video itself.")
            with receipts.issuing(target, origins[at]):
                cutting.cut(video.media, span.start_s, span.end_s, target)

    place.mkdir(parents=True, exist_ok=True)
    _, failures = cli.each({video.id: at for at, video in enumerate(videos)}, cut_all)
    if failures:
        raise failures
    logger.info("Wrote %s to %s.", counted(len(targets), "clip"), folder)
    return targets


def _fingerprint(media: pathlib.Path | None) -> str:
    """Blank for a video that is gone, which is named when it is cut."""
    return files.fingerprint(media) if media and media.is_file() else ""


def _name(video: VideoSpans, span: Span, taken: set[str]) -> str:
    """One that is not yet taken, even on a disk that ignores case."""
    times = f"{span.start_s:07.2f}-{span.end_s:07.2f}"
    name = stem = f"{_plain(video.id) or 'video'}_{times}_{_plain(span.label) or 'clip'}"
    repeat = 1
    while name.casefold() in taken:
        name = f"{stem}_{(repeat := repeat + 1)}"
    taken.add(name.casefold())
    return f"{name}.mp4"


def _plain(text: str) -> str:
    """Letters and digits of any script, with one underscore for each run of anything else."""
    composed = unicodedata.normalize("NFC", text)
    words = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in composed).split()
    return "_".join(words).encode()[:_NAME_BYTES].decode(errors="ignore")
