"""The background work on a folder: features, the index for search, and a model's proposals."""

import dataclasses
import logging
import pathlib
import threading
from typing import Any, NamedTuple

import owtal_jax
from owtal_jax.app import proposals
from owtal_jax.app.folder import Folder, VideoFile
from owtal_jax.app.proposals import Proposed
from owtal_jax.core.encoders.decoding import UnreadableVideoError
from owtal_jax.core.encoders.pretrained import XCLIP
from owtal_jax.core.errors import InputError
from owtal_jax.core.features import clips
from owtal_jax.core.features.formats import video_files
from owtal_jax.core.retrieval.dual_encoder import DualEncoder
from owtal_jax.core.retrieval.index import Index, Match, ZeroShotIndex

_TRY_AGAIN_S = 5.0
_SHARE_OF_DOUBT = 0.05  # As `unknown`, it makes just what is doubtful unknown.

logger = logging.getLogger(__name__)


class NotReadyError(InputError):
    """It can be asked again later."""


class Progress(NamedTuple):
    message: str
    done: int
    total: int


@dataclasses.dataclass(eq=False)
class Model:
    """The model in use, and its answers so far by the videos' stamps.

    Attributes:
        encoded: Of the videos that may have segments to group.
    """

    localizer: "owtal_jax.Localizer"
    cache: proposals.Cache
    proposed: dict[str, Proposed | None] = dataclasses.field(default_factory=dict)
    encoded: dict[str, Any] = dataclasses.field(default_factory=dict)

    def answer(self, video: VideoFile) -> Proposed | None:
        if video.stamp not in self.proposed:
            self.proposed.setdefault(video.stamp, self.cache.read(video))
        return self.proposed[video.stamp]

    def is_done(self, video: VideoFile) -> bool:
        return bool(
            (own := self.answer(video)) and (video.stamp in self.encoded or not own.may_group)
        )


class Analysis:
    """One thread works through the videos; any other may read what is known so far.

    Attributes:
        wanted: The video that the user has open, which comes first.
        features: By a video's stamp, the file of its features.
    """

    def __init__(self, folder: Folder) -> None:
        self.folder, self.version, self._woken = folder, 0, threading.Event()
        self.model: Model | None = None
        self.progress: Progress | None = None
        self.error: str | None = None
        self.model_error: str | None = None
        self.wanted: str | None = None
        self.features: dict[str, pathlib.Path] = {}
        self._index: Index | None = None
        self._indexed: dict[str, VideoFile] = {}
        self._errors: dict[VideoFile, str] = {}

    def start(self) -> None:
        self.progress = Progress("Loading the encoder", 0, len(self.folder.videos))
        self.folder.watch(self._woken.set)
        threading.Thread(target=self._keep_working, daemon=True).start()

    def use(self, localizer: "owtal_jax.Localizer", run: pathlib.Path) -> None:
        self.model, self.model_error = Model(localizer, proposals.Cache(run)), None
        self.version += 1
        self._woken.set()

    def error_of(self, video: VideoFile) -> str | None:
        return self._errors.get(video)

    def proposed(self, video: VideoFile) -> Proposed | None:
        return model.answer(video) if (model := self.model) else None

    def is_awaited(self, video: VideoFile) -> bool:
        """Whether its proposals are still to come."""
        return bool(self.model and not (self.proposed(video) or self.error_of(video)))

    def is_searchable(self, name: str) -> bool:
        return name in self._indexed and self._indexed.get(name) == self.folder.videos.get(name)

    @property
    def searchable(self) -> int:
        return sum(map(self.is_searchable, self.folder.videos))

    def search(self, text: str, top: int) -> list[Match]:
        return [one for one in self._ready().search(text, top) if self.is_searchable(one.video)]

    def like(self, video: str, start_s: float, end_s: float, top: int) -> list[Match]:
        if not self.is_searchable(video):
            raise NotReadyError(f"{video} has not been read yet.")
        found = self._ready().like(video, start_s, end_s, top)
        return [one for one in found if self.is_searchable(one.video)]

    def groups(self) -> list["owtal_jax.UnknownGroup"]:
        if not (model := self.model):
            return []
        own = {n: v for n, v in self.folder.videos.items() if v.stamp in model.encoded}
        answers = filter(None, map(model.answer, own.values()))
        # What is doubtful may be a new action too.
        has_doubt = any(found.doubtful for answer in answers for found in answer.listed)
        return model.localizer.group_unknown(
            {name: model.encoded[video.stamp] for name, video in own.items()},
            unknown=_SHARE_OF_DOUBT if has_doubt else "auto",
        )

    def _ready(self) -> Index:
        if not (self._index and self.searchable):
            raise NotReadyError("No video has been read yet.")
        return self._index

    def _keep_working(self) -> None:
        while True:
            try:
                self.work()
                self.error = None
            except (InputError, OSError) as error:  # Such as a download, which may succeed later.
                self.error = str(error)
            except Exception as error:
                if not threading.main_thread().is_alive():  # The server is stopping.
                    return
                logger.exception("The background work stopped.")
                self.error, self.progress = f"The background work stopped: {error!r}", None
                return
            self.progress = None
            self._woken.wait(_TRY_AGAIN_S)
            self._woken.clear()

    def work(self) -> None:
        """Until nothing waits. The folder and the model may change between any two videos."""
        while True:
            videos = self.folder.videos
            for name in [name for name in self._indexed if not self.is_searchable(name)]:
                del self._indexed[name]
                self._ready_index().remove(name)
            if not (waiting := [name for name in videos if self._needs_work(name, videos[name])]):
                return
            name = wanted if (wanted := self.wanted or "") in waiting else waiting[0]
            message = "Making proposals" if name in self._indexed else "Reading videos"
            self.progress = Progress(message, len(videos) - len(waiting), len(videos))
            try:
                self._analyse(name, videos[name])
            except UnreadableVideoError as error:
                logger.warning("%s", error)
                self._errors[videos[name]] = str(error)
            self.version += 1

    def _needs_work(self, name: str, video: VideoFile) -> bool:
        is_done = name in self._indexed and (not (model := self.model) or model.is_done(video))
        return not (is_done or video in self._errors)

    def _ready_index(self) -> Index:
        self._index = self._index or ZeroShotIndex(DualEncoder(XCLIP))
        return self._index

    def _analyse(self, name: str, video: VideoFile) -> None:
        """A fault of the encoder or the cache is raised as any other InputError."""
        if name not in self._indexed:
            index = self._ready_index()
            self.features[video.stamp] = video_files.VideoFiles({name: video.file}).extract(name)
            try:
                index.add(name, clips.one_clip(video.file, index.features, None, None))
            except InputError as error:
                raise UnreadableVideoError(str(error)) from error
            self._indexed[name] = video
        if (model := self.model) and not model.is_done(video):
            try:
                encoded = model.localizer.encode(video.file)
            except InputError as error:
                if isinstance(error, UnreadableVideoError) or not self._is_unchanged(video):
                    raise UnreadableVideoError(str(error)) from error
                # The model is at fault, and the rest works without it.
                self.model, self.model_error = None, f"The model is not used. {error}"
                return
            proposed = model.answer(video) or Proposed.of(model.localizer, encoded)
            if not self._is_unchanged(video):
                raise UnreadableVideoError(f"{video.file} changed while it was read.")
            model.encoded |= {video.stamp: encoded} if proposed.may_group else {}
            model.proposed[video.stamp] = proposed
            model.cache.write(video, proposed)

    def _is_unchanged(self, video: VideoFile) -> bool:
        return VideoFile.of(video.file, self.folder.path) == video
