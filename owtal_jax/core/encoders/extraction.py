"""Video files' two streams of features. Threads decode while the devices encode."""

import collections
import dataclasses
import itertools
import os
import pathlib
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from owtal_jax.core import progress
from owtal_jax.core.encoders import batching, bicubic, decoding
from owtal_jax.core.encoders.decoding import Frame, UnreadableVideoError
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.encoders.frames import frame_times
from owtal_jax.core.encoders.pretrained import Encoder
from owtal_jax.core.errors import counted
from owtal_jax.core.timebase import MAX_ROWS

_MAX_THREADS = 16
# Matroska rounds its times to milliseconds, which must not move a frame or add a snippet.
_ROUNDING_S = 0.002

Clip = Float[np.ndarray, "F H W 3"]


class Features(NamedTuple):
    """The appearance and the motion within each stride, the video's duration, and `frame_times`."""

    appearance: Float[np.ndarray, "T A"]
    motion: Float[np.ndarray, "T M"]
    duration_s: float
    frame_times: Float[np.ndarray, " N+1"]


@dataclasses.dataclass
class _Video:
    """One file on its way through: a thread draws its `clips`, and `add` gets their vectors."""

    position: int
    path: pathlib.Path
    extractor: Extractor
    encoder: Encoder
    threads: int
    stopping: threading.Event

    def __post_init__(self) -> None:
        self.clips = self._clips()
        self.share_decoded = self._duration_s = 0.0
        self._per_snippet = self.encoder.frames_per_snippet(self.extractor.steps)
        self._appearance, self._motion, self._snippets = bytearray(), bytearray(), 0
        self._spare = np.zeros((0, self.encoder.width), np.float32)
        self._error: UnreadableVideoError | None = None

    def add(self, vectors: Float[np.ndarray, "F D"]) -> None:
        """A snippet's embedding is the mean of its frames, which may lie in two clips."""
        vectors = np.concatenate([self._spare, vectors])
        whole, self._spare = np.split(vectors, [len(vectors) - len(vectors) % self._per_snippet])
        snippets = whole.reshape(-1, self._per_snippet, self.encoder.width).mean(axis=1)
        self._appearance += snippets.astype(np.float16).tobytes()

    def outcome(self) -> Features | UnreadableVideoError:
        if self._error:
            return self._error
        appearance = np.frombuffer(self._appearance, np.float16).reshape(-1, self.encoder.width)
        motion = np.frombuffer(self._motion, np.float16).reshape(self._snippets, -1)
        duration_s = round(self._duration_s, 6)
        return Features(appearance[: self._snippets], motion, duration_s, self._frame_times)

    def _clips(self) -> Generator[Clip]:
        """Laid end to end. The last picture is repeated to fill the last one."""
        pictures, length = self._pictures(), self.encoder.frames_per_clip
        try:
            while clip := list(itertools.islice(pictures, length)):
                yield np.stack([*clip, *clip[-1:] * (length - len(clip))])
        except UnreadableVideoError as error:
            # Its traceback would keep the decoder's frames for as long as the error is kept.
            self._error = UnreadableVideoError(str(error))

    def _pictures(self) -> Iterator[Float[np.ndarray, "H W 3"]]:
        """The encoder's input. Each snippet's motion is described on the way."""
        path, extractor, encoder = self.path, self.extractor, self.encoder
        _check_length(path, length_s := decoding.duration_s(path), extractor.stride_s)
        self._frame_times = frame_times(path)
        converter, movement = decoding.Converter(extractor.crop), extractor.motion
        for frames in self._frames_by_snippet():
            with decoding.reading(path):
                pictures = list(map(converter.picture, _spread(frames, self._per_snippet)))
                thumbnails = [converter.thumbnail(frame, movement.SIDE) for frame in frames]
            self._motion += movement.describe(np.stack(thumbnails)).astype(np.float16).tobytes()
            self._snippets, self._duration_s = self._snippets + 1, frames[-1].end_s
            self.share_decoded = min(self._duration_s / length_s, 1) if length_s > 0 else 0
            for picture, pixel_aspect in pictures:
                if extractor.version == 1:
                    yield bicubic.prepare_middle(encoder, picture, pixel_aspect)
                else:
                    yield encoder.prepare(picture)

    def _frames_by_snippet(self) -> Iterator[list[Frame]]:
        """The frames on screen at even steps from a snippet's start to its end, or the video's."""
        stride_s, steps = self.extractor.stride_s, self.extractor.steps
        snippet: list[Frame] = []
        taken = 0
        for frame in decoding.frames(self.path, self.threads, self.extractor.version > 1):
            if self.stopping.is_set():
                return
            _check_length(self.path, frame.end_s, stride_s)
            while not taken or taken * stride_s / steps < frame.end_s - _ROUNDING_S:
                snippet.append(frame)
                taken += 1
                if len(snippet) > steps:
                    yield snippet
                    snippet = [frame]
        yield [*snippet, frame]


# A video's next clip, or None once it has no more.
Piece = tuple[_Video, Clip | None]


def extract(
    paths: Sequence[pathlib.Path], extractor: Extractor
) -> Generator[tuple[int, Features | UnreadableVideoError]]:
    """As each video is finished: its position in `paths`, and its features or why it has none."""
    encoder = extractor.open_encoder()
    network = batching.frames(encoder, exact=extractor.version == 1)
    cores, stopping = os.cpu_count() or 1, threading.Event()
    at_once = min(cores, len(paths), _MAX_THREADS)
    # Threads within a decoder conceal damage differently, which version 1 must not.
    threads = 1 if extractor.version == 1 else min(cores // at_once, _MAX_THREADS)
    videos = (_Video(*each, extractor, encoder, threads, stopping) for each in enumerate(paths))
    with ThreadPoolExecutor(at_once, "decoder") as pool:
        try:
            pieces = _with_progress(_decoded(videos, pool, at_once), paths)
            for video in _encoded(pieces, network):
                yield video.position, video.outcome()
        finally:
            stopping.set()


def _decoded(videos: Iterator[_Video], pool: ThreadPoolExecutor, at_once: int) -> Iterator[Piece]:
    """The clips of a few videos in turn, each decoded one clip ahead."""

    def draw(video: _Video) -> Future[Piece]:
        return pool.submit(lambda: (video, next(video.clips, None)))

    ahead = collections.deque(map(draw, itertools.islice(videos, at_once)))
    while ahead:
        video, clip = ahead.popleft().result()
        if following := next(videos, None) if clip is None else video:
            ahead.append(draw(following))
        yield video, clip


def _encoded(pieces: Iterable[Piece], network: batching.Compiled) -> Iterator[_Video]:
    """The videos whose vectors are all added. A batch is sent before the last one is awaited."""
    sent = (
        (batch, network.start(clips) if (clips := [c for _, c in batch if c is not None]) else ())
        for batch in _batches(pieces, network.batch_size)
    )
    for (batch, result), _ in itertools.pairwise(itertools.chain(sent, [([], ())])):
        vectors = iter(np.asarray(result))
        for video, clip in batch:
            if clip is None:
                yield video
            else:
                video.add(next(vectors))


def _batches(pieces: Iterable[Piece], size: int) -> Iterator[list[Piece]]:
    """Lists with this many clips, from whichever videos."""
    batch: list[Piece] = []
    clips = 0
    for video, clip in pieces:
        if clip is not None and clips == size:
            yield batch
            batch, clips = [], 0
        batch.append((video, clip))
        clips += clip is not None
    yield batch


def _with_progress(pieces: Iterable[Piece], paths: Sequence[pathlib.Path]) -> Iterator[Piece]:
    """A video counts by its file's size, which is known without opening it."""
    sizes, shown = [path.stat().st_size if path.exists() else 0 for path in paths], [0] * len(paths)
    title = f"Extracting {counted(len(paths), 'video')}"
    with progress.Task(title, "", sum(sizes)) as task:
        for video, clip in pieces:
            done = int(sizes[video.position] * (1 if clip is None else video.share_decoded))
            task.advance(done - shown[video.position])
            shown[video.position] = done
            yield video, clip


def _spread(frames: list[Frame], count: int) -> list[Frame]:
    """The middle frame of each of `count` equal parts."""
    return [frames[(2 * part + 1) * len(frames) // (2 * count)] for part in range(count)]


def _check_length(path: pathlib.Path, duration_s: float, stride_s: float) -> None:
    if duration_s > MAX_ROWS * stride_s:
        raise UnreadableVideoError(
            f"{path} lasts {duration_s:.0f} s or more, and the limit is {MAX_ROWS:,} rows. "
            "Split the video or use a longer stride."
        )
