"""What the page shows, put together from the labels, the background work and training."""

import collections
import contextlib
import functools
import logging
import os
import pathlib
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from jaxtyping import Float

import owtal_jax
from owtal_jax.app import marks, media, proposals, results
from owtal_jax.app.analysis import Analysis, NotReadyError
from owtal_jax.app.folder import Folder, VideoFile
from owtal_jax.app.labels import Labels, Snapshot
from owtal_jax.app.marks import Labelled
from owtal_jax.app.proposals import Proposal
from owtal_jax.app.results import Json
from owtal_jax.app.training import Training
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import UNKNOWN
from owtal_jax.core.encoders import decoding
from owtal_jax.core.encoders.frames import frame_times
from owtal_jax.core.errors import InputError, counted, some
from owtal_jax.core.features import frames
from owtal_jax.core.features.formats import extracted
from owtal_jax.core.presentation.outputs.spans import Span, VideoSpans
from owtal_jax.core.retrieval.index import Match
from owtal_jax.core.storage import guards

_NO_MARKS = Labelled()
_MOST_SHOWN_LOSSES = 50

logger = logging.getLogger(__name__)


class Session:
    def __init__(
        self,
        folder: pathlib.Path,
        labels: str,
        model: str | None,
        overrides: Mapping[str, str],
    ) -> None:
        guards.check_output(labels, flag="--labels")
        columns, fps, group_by = (
            overrides.get(f"data.{k}") for k in ("columns", "fps", "group_by")
        )
        at_hand = functools.cache(lambda: frames.under(folder))  # Once labels count frames.
        options = LabelOptions.parse(
            columns, fps=fps, group_by=group_by, frames_of=lambda video: at_hand()(video)
        )
        self.folder, self.copies = Folder(folder), media.Copies()
        self.labels = Labels(labels, self.folder, options)
        self.analysis = Analysis(self.folder)
        self.training = Training(folder, self.labels.path, overrides, self._use)
        self.frame_times = functools.lru_cache(8)(self._frame_times)
        self.run: pathlib.Path | None = None
        self._model: Json | None = None
        if model:
            self._use(pathlib.Path(model).expanduser())
        elif latest := self.training.latest():
            try:
                self._use(latest)
            except InputError as error:
                self.analysis.model_error = f"The last model is not used. Train again. {error}"
                logger.warning("%s", self.analysis.model_error)

    def state(self) -> Json:
        labels, analysis, videos = self.labels.current(), self.analysis, self.folder.videos
        progress, again = analysis.progress, _to_look_at_again(labels)
        return {
            "version": labels.version + analysis.version,
            "folder": os.fspath(self.folder.path),
            "left_out": self.folder.left_out,
            "labels": os.fspath(self.labels.path),
            "labels_error": labels.error,
            "history": os.fspath(self.labels.history.folder),
            "lost": {"count": len(labels.lost), "changes": labels.lost[:_MOST_SHOWN_LOSSES]},
            "orphans": [orphan._asdict() for orphan in labels.orphans],
            "again": {"videos": len(again), "classes": _classes_in(again)},
            "to_undo": labels.to_undo,
            "to_redo": labels.to_redo,
            "classes": labels.classes,
            "renamed": labels.renamed,
            "counts": {
                "videos": len(videos),
                "checked": sum(own.checked for own in labels.videos.values()),
                "marks": labels.counts.total(),
                "classes": labels.counts,
                "awaited": sum(map(analysis.is_awaited, videos.values())),
            },
            "work": progress and progress._asdict(),
            "work_error": analysis.error,
            "model_error": analysis.model_error,
            "can_search": analysis.searchable > 0,
            "model": self._model if analysis.model else None,
            "training": self.training.status._asdict() | {"blocked": _why_not_train(labels)},
        }

    def videos(self) -> list[Json]:
        """Those that most need a look come first."""
        labels, entries = self.labels.current(), []
        for name, video in self.folder.videos.items():
            own, error = labels.videos.get(name, _NO_MARKS), self.analysis.error_of(video)
            proposed, pending = self.analysis.proposed(video), self._pending(name, video, labels)
            entry = {
                "id": name,
                "stamp": video.stamp,
                "status": _status(own),
                "labels": collections.Counter(m.label for m in own.marks if not m.rejected),
                "proposals": collections.Counter(found.label for found in pending),
                "is_awaited": self.analysis.is_awaited(video),
                "error": error,
            }
            certainty = proposed.certainty(pending) if proposed else float("inf")
            entries.append(
                ((bool(error), own.checked, not own.again, certainty, not own.marks), entry)
            )
        return [entry for _, entry in sorted(entries, key=lambda pair: pair[0])]

    def video(self, name: str, video: VideoFile) -> Json:
        labels, proposed = self.labels.current(), self.analysis.proposed(video)
        own, pending = labels.videos.get(name, _NO_MARKS), self._pending(name, video, labels)
        winners, self.analysis.wanted = proposals.winners(pending), name
        return own._asdict() | {
            "id": name,
            "stamp": video.stamp,
            "proposals": [msgspec.to_builtins(p) | {"wins": p in winners} for p in pending],
            "doubts": proposed.doubts(own.marks, pending) if proposed else [],
            "model": os.fspath(self.run) if proposed and self.run else None,
            "is_awaited": self.analysis.is_awaited(video),
            "error": self.analysis.error_of(video),
        }

    def curves(self, video: VideoFile) -> Json | None:
        own = self.analysis.proposed(video)
        return {"times": own.times, "curves": own.curves} if own else None

    def matches(self, found: Sequence[Match]) -> Json:
        labels = self.labels.current()
        listed = [
            self._card(one.video, one.start_s, one.end_s, labels) | {"is_good": one.is_good}
            for one in found
        ]
        counts = {"searched": self.analysis.searchable, "total": len(self.folder.videos)}
        return {"matches": listed, **counts}

    def groups(self) -> list[Json]:
        """The last may hold the unknown segments that resemble no others."""
        labels, groups, grouped = self.labels.current(), [], collections.defaultdict(list)
        for group in self.analysis.groups():
            members = []
            for name, found in group.members:
                grouped[name].append(marks.Mark(found.start_s, found.end_s, UNKNOWN))
                own = labels.videos.get(name, _NO_MARKS).marks
                if not marks.is_settled(own, UNKNOWN, found.start_s, found.end_s):
                    members.append(self._card(name, found.start_s, found.end_s, labels))
            groups.append({"guesses": group.guesses, "members": members, "is_alike": True})
        singles = [
            self._card(name, found.start, found.end, labels)
            for name, video in self.folder.videos.items()
            for found in self._pending(name, video, labels)
            if found.label == UNKNOWN
            and not marks.is_settled(grouped[name], UNKNOWN, found.start, found.end)
        ]
        groups.append({"guesses": (), "members": singles, "is_alike": False})
        return [group for group in groups if group["members"]]

    def confirm_checked(self) -> None:
        """For a user who knows that the videos checked earlier hold none of the new classes."""
        videos = _to_look_at_again(self.labels.current())
        changes = [marks.Change(name, checked=True) for name in videos]
        self.labels.edit(changes, f"mark {counted(len(changes), 'video')} as checked again")

    def train(self) -> None:
        labels = self.labels.current()
        if reason := _why_not_train(labels):
            raise InputError(reason)
        checked = sum(own.checked for own in labels.videos.values())
        self.training.start(self.labels.for_training(), checked)

    def spans(self, with_proposals: bool) -> list[VideoSpans]:
        """Accepted segments score 1. A video with none is listed only if that is known of it."""
        labels, videos, listed = self.labels.current(), self.folder.videos, []
        if with_proposals and (awaited := sum(map(self.analysis.is_awaited, videos.values()))):
            raise NotReadyError(f"The proposals of {counted(awaited, 'video')} are still to come.")
        for name, video in videos.items():
            own = labels.videos.get(name, _NO_MARKS)
            spans = [
                Span(mark.start, mark.end, mark.label, 1.0)
                for mark in own.marks
                if not (mark.rejected or mark.start is None or mark.end is None)
            ]
            is_proposed = with_proposals and self.analysis.proposed(video) and not own.checked
            for found in self._pending(name, video, labels) if is_proposed else ():
                proposal = found.start, found.end, found.label, found.score
                spans.append(Span(*proposal, doubtful=found.doubtful or None))
            is_empty = all(mark.rejected for mark in own.marks) and (own.checked or is_proposed)
            if spans or is_empty:
                length_s = None
                with contextlib.suppress(InputError):
                    length_s = decoding.duration_s(video.file)
                spans.sort(key=lambda span: span.start_s)
                listed.append(VideoSpans(name, spans, length_s, video.file if length_s else None))
        return listed

    def _pending(self, name: str, video: VideoFile, labels: Snapshot) -> list[Proposal]:
        own, proposed = labels.videos.get(name, _NO_MARKS), self.analysis.proposed(video)
        return proposed.pending(own.marks, labels.renamed) if proposed else []

    def _card(self, name: str, start_s: float, end_s: float, labels: Snapshot) -> Json:
        near = marks.overlapping(labels.videos.get(name, _NO_MARKS).marks, start_s, end_s)
        stamp = video.stamp if (video := self.folder.videos.get(name)) else None
        times = {"start": round(start_s, marks.DIGITS), "end": round(end_s, marks.DIGITS)}
        return {"video": name, "stamp": stamp, "marks": near, **times}

    def _frame_times(self, video: VideoFile) -> Float[np.ndarray, " N+1"]:
        """The features have them, which saves reading through a long video."""
        features = self.analysis.features.get(video.stamp)
        stored = extracted.read_frame_times(features) if features and features.exists() else None
        return frame_times(video.file) if stored is None else stored

    def _use(self, run: pathlib.Path) -> None:
        if run != self.run or not (model := self.analysis.model):
            self.analysis.use(localizer := owtal_jax.Localizer.load(run), run)
        else:
            localizer = model.localizer
        self.run, self._model = run, results.describe(run, localizer.classes)
        self.labels.use_model(run.name, localizer.classes)


def _status(own: Labelled) -> str:
    if own.checked or own.again:
        return "checked" if own.checked else "again"
    return "partly" if own.marks else "unchecked"


def _to_look_at_again(labels: Snapshot) -> dict[str, list[str]]:
    return {name: list(own.again) for name, own in labels.videos.items() if own.again}


def _classes_in(again: Mapping[str, Sequence[str]]) -> list[str]:
    return sorted({name for own in again.values() for name in own})


def _why_not_train(labels: Snapshot) -> str | None:
    if labels.error:
        return labels.error
    if not labels.counts:
        return "Accept or mark some segments first. Searching by words is the quickest way."
    if any(own.checked for own in labels.videos.values()):
        return None
    if again := _to_look_at_again(labels):
        classes = some(_classes_in(again))
        return f"Look at some checked videos again for {classes}, and mark them as checked."
    return "Mark some videos as checked first. Only those show the model what is not an action."
