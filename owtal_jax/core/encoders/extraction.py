"""Video files' two streams of features. Threads decode their parts while the devices encode."""

import collections
import dataclasses
import itertools
import math
import pathlib
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped, UInt8

from owtal_jax.core import host, progress
from owtal_jax.core.encoders import batching, bicubic, decoding, motion, movement
from owtal_jax.core.encoders.decoding import Frame, UnreadableVideoError
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.encoders.partial import Rows, Share, Store
from owtal_jax.core.encoders.snippets import Part, Sampler
from owtal_jax.core.errors import counted
from owtal_jax.core.runtime.inference import RowWise

_MAX_DECODERS, _MAX_THREADS_OF_A_DECODER = 32, 16
_SNIPPETS_AT_ONCE = 32
_NARROWED_TIMES, _LEAST_SIDE = 3, 224  # A wide frame is narrowed to so many times the input.

Clip = Shaped[np.ndarray, "F H W 3"]


class Features(NamedTuple):
    """The appearance and the motion within each stride, the video's duration, and `frame_times`."""

    appearance: Float[np.ndarray, "T A"]
    motion: Float[np.ndarray, "T M"]
    duration_s: float
    frame_times: Float[np.ndarray, " N+1"]


class Job(NamedTuple):
    """A video, where to keep its finished parts, and which of them are this process's."""

    path: pathlib.Path
    store: Store | None = None
    share: Share = Share()


class _Tools:
    """What all the videos of a call have in common."""

    def __init__(self, extractor: Extractor) -> None:
        self.extractor, self.encoder = extractor, extractor.open_encoder()
        self.per_snippet = self.encoder.frames_per_snippet(extractor.steps)
        self.stopping = threading.Event()
        self._describe = RowWise(movement.describe_snippets, None, _SNIPPETS_AT_ONCE)

    def converter(self) -> decoding.Converter:
        width = _NARROWED_TIMES * max(*self.encoder.input_size, _LEAST_SIDE)
        return decoding.Converter(
            self.extractor.crop, None if self.extractor.version == 1 else width
        )

    def prepared(self, picture: UInt8[np.ndarray, "H W 3"], pixel_aspect: float) -> np.ndarray:
        if self.extractor.version == 1:
            return bicubic.prepare_middle(self.encoder, picture, pixel_aspect)
        return self.encoder.squeezed(picture)

    def motion(self, snippets: Sequence[UInt8[np.ndarray, "K S S"]]) -> Float[np.ndarray, "B M"]:
        steps = np.array([len(own) - 1 for own in snippets], np.int32).clip(1)
        if self.extractor.version == 1:
            return np.array([motion.describe(own) for own in snippets])
        taps = np.arange(self.extractor.steps + 1)
        return self._describe(np.stack([own.take(taps, 0, mode="clip") for own in snippets]), steps)


class _Video:
    """One file, whose parts arrive in any order."""

    def __init__(self, position: int, job: Job, tools: _Tools) -> None:
        self.position, self.job = position, job
        self.error: UnreadableVideoError | None = None
        self.parts, self._done = [Part()], dict[Part, Rows]()
        try:
            self.sampler = Sampler(job.path, tools.extractor)
            per_clip = tools.encoder.frames_per_clip
            self.parts = self.sampler.parts(per_clip // math.gcd(per_clip, tools.per_snippet))
        except UnreadableVideoError as error:
            self.fail(error)
        self.store = job.store if len(self.parts) > 1 else None
        self.parts = job.share.parts(self.parts)
        self.waiting = len(self.parts)

    def fail(self, error: UnreadableVideoError) -> None:
        # Its traceback would keep the decoder's frames for as long as the error is kept.
        self.error = UnreadableVideoError(str(error))

    def finish(self, part: Part, rows: Rows | None) -> None:
        self.waiting -= 1
        if rows:
            self._done[part] = rows

    def outcome(self) -> Features | UnreadableVideoError:
        if self.error:
            return self.error
        parts, times = [], self.sampler.index.times
        for part in sorted(self._done, key=lambda part: part.first):
            parts.append(self._done[part])
            if part.first + len(parts[-1].motion) != part.stop:  # The rest may be damaged.
                break
        appearance, movements, ends_s, damaged = zip(*parts, strict=True)
        try:
            places = np.unique(np.concatenate(damaged))
            decoding.check_damage(self.job.path, len(places), len(times) - 1)
        except UnreadableVideoError as error:
            return error
        duration_s = round(float(ends_s[-1]), 6)
        return Features(np.concatenate(appearance), np.concatenate(movements), duration_s, times)


@dataclasses.dataclass
class _Work:
    """One part on its way through: a thread draws its `clips`, and `add` gets their vectors."""

    video: _Video
    part: Part
    tools: _Tools
    threads: int
    reported: int = 0

    def __post_init__(self) -> None:
        self.clips = self._clips()
        self.decoded_s = self._end_s = 0.0
        self._stored: Rows | None = None
        self._appearance, self._motion, self._damaged = bytearray(), bytearray(), list[int]()
        self._spare = np.zeros((0, self.tools.encoder.width), np.float32)

    def add(self, vectors: Float[np.ndarray, "F D"]) -> None:
        """A snippet's embedding is the mean of its frames, which may lie in two clips."""
        vectors, each = np.concatenate([self._spare, vectors]), self.tools.per_snippet
        whole, self._spare = np.split(vectors, [len(vectors) - len(vectors) % each])
        snippets = whole.reshape(-1, each, vectors.shape[1]).mean(axis=1)
        self._appearance += snippets.astype(np.float16).tobytes()

    def finish(self) -> None:
        rows = self._stored
        if self._motion and not self.video.error:
            widths = self.tools.encoder.width, self.tools.extractor.motion_width
            appearance, movements = (
                np.frombuffer(stream, np.float16).reshape(-1, width)
                for stream, width in zip((self._appearance, self._motion), widths, strict=True)
            )
            damaged = np.array(self._damaged, int)
            rows = Rows(appearance[: len(movements)], movements, self._end_s, damaged)
            if self.video.store:
                self.video.store.write(self.part, rows)
        self.video.finish(self.part, rows)

    def _clips(self) -> Generator[Clip]:
        """Laid end to end. The last picture is repeated to fill the last one."""
        store, is_helper = self.video.store, self.video.job.share.number
        self._stored = store.read(self.part) if store else None
        if self._stored or self.video.error or (is_helper and store and store.is_finished()):
            return
        pictures, length = self._pictures(), self.tools.encoder.frames_per_clip
        try:
            while clip := list(itertools.islice(pictures, length)):
                yield np.stack([*clip, *clip[-1:] * (length - len(clip))])
        except UnreadableVideoError as error:
            self.video.fail(error)

    def _pictures(self) -> Iterator[Shaped[np.ndarray, "H W 3"]]:
        """The encoder's input. The snippets' motion is described on the way."""
        tools, converter, waiting = self.tools, self.tools.converter(), list[np.ndarray]()

        def describe() -> None:
            self._motion += tools.motion(waiting).astype(np.float16).tobytes()
            waiting.clear()

        for frames in self.video.sampler.snippets(self.part, self.threads, self._damaged):
            if tools.stopping.is_set():
                return
            if len(waiting) == _SNIPPETS_AT_ONCE:
                describe()
            with decoding.reading(self.video.job.path):
                pictures = list(map(converter.picture, _spread(frames, tools.per_snippet)))
                waiting.append(np.stack([converter.thumbnail(f, motion.SIDE) for f in frames]))
            self._end_s, self.decoded_s = (
                frames[-1].end_s,
                self.decoded_s + tools.extractor.stride_s,
            )
            yield from itertools.starmap(tools.prepared, pictures)
        describe()


# A part's next clip, or None once it has no more.
Piece = tuple[_Work, Clip | None]


def extract(
    jobs: Sequence[Job], extractor: Extractor
) -> Generator[tuple[int, Features | UnreadableVideoError]]:
    """As each video is finished: its position in `jobs`, and its features or why it has none.

    A video of which this process has only a share is left to the first of them.
    """
    tools, cores = _Tools(extractor), host.usable_cores()
    at_once = min(cores, _MAX_DECODERS)

    def works(videos: Iterable[Future[_Video]]) -> Iterator[_Work]:
        for video in map(Future.result, videos):
            # Where parts are too few for the cores, each decoder gets threads of its own.
            spare = cores // min(at_once, max(len(jobs), len(video.parts)))
            for part in video.parts:
                yield _Work(video, part, tools, min(spare, _MAX_THREADS_OF_A_DECODER))

    with ThreadPoolExecutor(at_once, "decoder") as pool:
        try:
            # The motion stream compiles while the encoder loads.
            pool.submit(tools.motion, [np.zeros((2, motion.SIDE, motion.SIDE), np.uint8)])
            network = batching.frames(tools.encoder, exact=extractor.version == 1)
            opened = host.ahead(
                (pool.submit(_Video, *each, tools) for each in enumerate(jobs)), at_once
            )
            pieces = _with_progress(_decoded(works(opened), pool, at_once), jobs)
            for work in _encoded(pieces, network):
                work.finish()
                if not (work.video.waiting or work.video.job.share.number):
                    yield work.video.position, work.video.outcome()
        finally:
            tools.stopping.set()
            pool.shutdown(cancel_futures=True)


def _decoded(works: Iterator[_Work], pool: ThreadPoolExecutor, at_once: int) -> Iterator[Piece]:
    """The clips of one more part than there are threads, each decoded one clip ahead."""

    def draw(work: _Work) -> Future[Piece]:
        return pool.submit(lambda: (work, next(work.clips, None)))

    ahead = collections.deque(map(draw, itertools.islice(works, at_once + 1)))
    while ahead:
        work, clip = ahead.popleft().result()
        if following := next(works, None) if clip is None else work:
            ahead.append(draw(following))
        yield work, clip


def _encoded(pieces: Iterable[Piece], network: batching.Compiled) -> Iterator[_Work]:
    """The parts whose vectors are all added. A batch is sent before the last one is awaited."""
    sent = (
        (batch, network.start(clips) if (clips := [c for _, c in batch if c is not None]) else ())
        for batch in _batches(pieces, network.batch_size)
    )
    for batch, result in host.ahead(sent, 1):
        vectors = iter(np.asarray(result))
        for work, clip in batch:
            if clip is None:
                yield work
            else:
                work.add(next(vectors))


def _batches(pieces: Iterable[Piece], size: int) -> Iterator[list[Piece]]:
    """Lists with this many clips, from whichever parts."""
    batch: list[Piece] = []
    clips = 0
    for work, clip in pieces:
        if clip is not None and clips == size:
            yield batch
            batch, clips = [], 0
        batch.append((work, clip))
        clips += clip is not None
    yield batch


def _with_progress(pieces: Iterable[Piece], jobs: Sequence[Job]) -> Iterator[Piece]:
    """A video counts by its file's size, which is known without opening it."""
    sizes = [job.path.stat().st_size if job.path.exists() else 0 for job in jobs]
    with progress.Task(f"Extracting {counted(len(jobs), 'video')}", "", sum(sizes)) as task:
        for work, clip in pieces:
            video = work.video
            done = sizes[video.position] // len(video.parts)
            if clip is not None:
                usual_s = max(video.sampler.index.times[-1] / len(video.parts), work.decoded_s)
                done = int(done * work.decoded_s / usual_s)
            task.advance(done - work.reported)
            work.reported = done
            yield work, clip


def _spread(frames: list[Frame], count: int) -> list[Frame]:
    """The middle frame of each of `count` equal parts."""
    return [frames[(2 * part + 1) * len(frames) // (2 * count)] for part in range(count)]
