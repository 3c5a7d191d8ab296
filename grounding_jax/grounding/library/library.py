"""`Library`: an index that follows files and folders."""

import logging
import os
import pathlib
import threading
from collections.abc import Mapping, Sequence

from grounding_jax.grounding.models import zero_shot
from grounding_jax.grounding.predictor import Grounder
from owtal_jax.core import progress
from owtal_jax.core.annotations.ids import IdIndex
from owtal_jax.core.encoders import pretrained
from owtal_jax.core.errors import InputError, suggest
from owtal_jax.core.features import clips
from owtal_jax.core.retrieval.dual_encoder import ZERO_SHOT, zero_shot_encoder
from owtal_jax.core.retrieval.index import Match, check_span, check_top
from owtal_jax.core.storage import files

TOP = 10

logger = logging.getLogger(__name__)


class Library:
    """Ranks moments across many videos. Threads may search it while another refreshes it.

    Args:
        paths: Videos, feature files, or folders of either. A folder may be empty for now.
        model: "zero-shot", "zero-shot:ENCODER", a trained model's directory, or a `Grounder`.

    Example:
        >>> library = grounding_jax.Library("videos/")
        >>> for match in library.search("a dog runs on the beach", top=5):
        ...     print(match.video, match.start_s, match.end_s, match.is_good)
    """

    def __init__(
        self,
        paths: files.PathLike | Sequence[files.PathLike] | clips.Inputs,
        model: files.PathLike | Grounder = ZERO_SHOT,
    ) -> None:
        if is_command := isinstance(paths, clips.Inputs):
            self._inputs = paths
        else:
            self._inputs = clips.Inputs(files.as_paths(paths))
        self._inputs.check(may_be_empty=not is_command)
        self._index = (model if isinstance(model, Grounder) else load(model))._model.index()
        self._stamps: dict[str, str] = {}  # Of the files behind each video in the index.
        self._failures: Mapping[str, str] = {}
        self._refreshing = threading.Lock()
        self.refresh()

    @property
    def failures(self) -> dict[str, str]:
        """What is wrong with each video that the last refresh could not read, by its id."""
        return dict(self._failures)

    def refresh(self) -> None:
        """Encodes new and changed videos, tries bad ones again, and forgets those that are gone."""
        with self._refreshing:
            spec, stamps, failures = self._index.features, {}, {}
            sources = self._inputs.sources(spec, skip_empty=True)
            for name, source in sources.items():
                try:
                    stamps[name] = source.stamp([name])
                except InputError as error:
                    failures[name] = str(error)
            new = {name: sources[name] for name in stamps if stamps[name] != self._stamps.get(name)}
            readers = self._inputs.readers(spec, new)
            for name, read in progress.track(readers.items(), "Indexing", "video"):
                try:
                    self._index.add(name, read())
                    self._stamps[name] = stamps[name]
                except InputError as error:
                    failures[name] = str(error)
            for name, _ in self._stamps.items() - stamps.items():
                self._index.remove(name)
                del self._stamps[name]
            for source in set(sources.values()):
                source.close()
            for failure in failures.values():
                logger.warning("%s", failure)
            self._failures = failures

    def search(self, text: str, top: int = TOP) -> list[Match]:
        """The `top` moments that best fit a sentence, best first."""
        return self._index.search(text, top)

    def like(
        self, video: files.PathLike, start_s: float, end_s: float, top: int = TOP
    ) -> list[Match]:
        """The `top` moments that look most like an example, best first, without the example.

        Args:
            video: A video of the library, by its id or its file, or any other video's file.
        """
        check_top(top)  # Before a video from elsewhere is encoded.
        check_span(start_s, end_s)
        path, inputs = os.fspath(video), self._inputs
        example = self._find(path) or clips.one_clip(
            path, self._index.features, inputs.stride_s, None, inputs.offset_s
        )
        return self._index.like(example, start_s, end_s, top)

    def _find(self, path: str) -> str | None:
        """A video's id; None for a file from elsewhere, even if it shares a name with one."""
        videos, failures = self._index.videos, self._failures
        if path in videos:
            return path
        if (file := pathlib.Path(path).expanduser()).is_file():
            own = {v.media.resolve(): name for name, v in videos.items() if v.media}
            if own or file.suffix.lower() not in (".npy", ".npz"):
                return own.get(file.resolve())
            return IdIndex(videos).find(path)
        if (name := IdIndex([*videos, *failures]).find(path)) is None:
            raise InputError(
                f"The example's video {path} is neither a file nor in the library. "
                + suggest(path, videos)
            )
        if name not in videos:
            raise InputError(failures[name])
        return name


def load(model: files.PathLike, trust: Sequence[type | str] = ()) -> Grounder:
    """As `Grounder.load`, but with search's own defaults for zero-shot."""
    if (encoder := zero_shot_encoder(model, pretrained.SIGLIP2)) is None:
        return Grounder.load(model, trust=trust)
    # An encoder of clips takes the stride of training, and so shares the cached features.
    sees_clips = pretrained.find(encoder).frames_per_clip > 1
    return Grounder(zero_shot.ZeroShot(encoder, None if sees_clips else zero_shot.STRIDE_S))
