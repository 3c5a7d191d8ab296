"""Damages sample files at random. A reader must take or refuse each, in bounded time and memory.

A sample is a file or a folder, in a folder that is named for its reader.
"""

import argparse
import collections
import contextlib
import logging
import multiprocessing
import pathlib
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections.abc import Callable

from grounding_jax.grounding import predictions_file as answers_file
from owtal_jax.core import annotations
from owtal_jax.core.annotations import LabelOptions
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.annotations.sentences import read_sentences
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.language import conceptnet
from owtal_jax.core.language.vectors import read_vectors
from owtal_jax.localization import predictions_file

SAMPLES = pathlib.Path(__file__).with_name("samples")
MEMORY_BYTES = 2 << 30
CPU_S_FOR_A_FILE = 5

_TOKEN = re.compile(rb'"[^"\n]*"|[\w.:+-]+|\[[^][]*\]|\{[^{}]*\}')
_ODD = (
    *(b"", b"0", b"-1", b"1e999", b"1e-320", b"nan", b"NaN", b"9" * 12, b"9" * 5000, b"0.5"),
    *(b"null", b"true", b"[]", b"{}", b'""', b'"x"', b"[[]]", b"[null]", b'{"a":1}', b"[1,2,3]"),
    *(b'"', b",", b";", b"\t", b"\n", b"\0", b"\xff", b"\\", b"<a>", b"-->", b":", b"[" * 2000),
    *(b'"\\ud800"', "²".encode(), "٣".encode(), b"99:99:99", b" " * 20_000),
)


class TooSlowError(BaseException):
    """No reader's `except Exception` may swallow it."""


def _read_features(path: pathlib.Path) -> None:
    with contextlib.closing(FeatureSource([path])) as source:
        for video in source.ids:
            source.read(video)


def _read_predictions(path: pathlib.Path) -> None:
    (answers_file if path.suffix == ".jsonl" else predictions_file).read_predictions(path)


def _fps(path: pathlib.Path) -> float | None:
    return 25 if "needs_fps" in path.name else None


_QUERY = Query(0, "a", "a person runs.", ((1, 2),), 10)
READERS: dict[str, Callable[[pathlib.Path], object]] = {
    "videos": lambda path: annotations.read_videos([path], options=LabelOptions(fps=_fps(path))),
    "queries": lambda path: annotations.read_queries([path], options=LabelOptions(fps=_fps(path))),
    "features": _read_features,
    "predictions": _read_predictions,
    "durations": annotations.read_durations,
    "sentences": read_sentences,
    "annotators": lambda path: annotations.read_annotators(path, [_QUERY]),
    "vectors": lambda path: read_vectors(path, {"run", "jump"}),
    "conceptnet": conceptnet._parse,
}


def damaged(data: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice((1, 1, 2, 4))):
        at, tokens = rng.randrange(len(data) + 1), list(_TOKEN.finditer(data[:20_000]))
        match rng.randrange(6):
            case 0 | 1 | 2 if tokens:
                start, end = rng.choice(tokens).span()
                new = rng.choice(_ODD) if rng.random() < 0.7 else rng.choice(tokens)[0]
                data = data[:start] + new + data[end:]
            case 3:
                lines = data.splitlines(keepends=True) or [b""]
                lines[rng.randrange(len(lines))] = rng.choice(lines) * rng.randrange(3)
                data = b"".join(lines)
            case 4:
                data = data[:at] + rng.choice(_ODD) + data[at + rng.choice((0, 1, 8, 1 << 30)) :]
            case _:
                data = data[:at] + rng.randbytes(1) + data[at + 1 :]
    return data


def damage(original: pathlib.Path, copy: pathlib.Path, rng: random.Random) -> None:
    """In an archive it is mostly a member that is damaged, or only its checksum would be tried."""
    if not zipfile.is_zipfile(original) or rng.random() < 0.2:
        copy.write_bytes(damaged(original.read_bytes(), rng))
        return
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(copy, "w") as target:
        chosen = rng.choice(source.namelist())
        for name in source.namelist():
            data = source.read(name)
            target.writestr(name, damaged(data, rng) if name == chosen else data)


def fuzz(sample: pathlib.Path, flags: argparse.Namespace) -> collections.Counter[str]:
    """Keeps one file for each place that raises, with its traceback."""

    def too_slow(*_: object) -> None:
        raise TooSlowError

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, too_slow)
    kind, rng, counts = sample.parent.name, random.Random(flags.seed), collections.Counter()
    originals = sorted(f for f in (sample, *sample.rglob("*")) if f.is_file())
    deadline = time.monotonic() + flags.seconds
    with tempfile.TemporaryDirectory() as scratch:
        copy = pathlib.Path(scratch, sample.name)
        (shutil.copytree if sample.is_dir() else shutil.copy)(sample, copy)
        READERS[kind](copy)
        while time.monotonic() < deadline:
            original = rng.choice(originals)
            damage(original, target := copy / original.relative_to(sample), rng)
            signal.setitimer(signal.ITIMER_PROF, CPU_S_FOR_A_FILE)
            try:
                READERS[kind](copy)
                counts["read"] += 1
            except InputError:
                counts["refused"] += 1
            except (Exception, TooSlowError) as error:
                counts["faults"] += 1
                ours = [
                    f for f in traceback.extract_tb(error.__traceback__) if "_jax/" in f.filename
                ]
                kept = flags.out / f"{type(error).__name__}-{ours[-1].name}-{ours[-1].lineno}"
                with contextlib.suppress(FileExistsError):
                    shutil.copytree(scratch, kept)
                    (kept / "traceback.txt").write_text(traceback.format_exc(), errors="replace")
            signal.setitimer(signal.ITIMER_PROF, 0)
            shutil.copy(original, target)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=pathlib.Path, default=SAMPLES)
    parser.add_argument("--only", default="", help="the samples whose path matches this pattern")
    parser.add_argument("--seconds", type=float, default=600, help="all samples run side by side")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=pathlib.Path, default=pathlib.Path("runs/fuzz"))
    flags = parser.parse_args()
    logging.disable()
    warnings.simplefilter("ignore")
    samples = [s for s in sorted(flags.samples.glob("*/*")) if re.search(flags.only, str(s))]
    with multiprocessing.get_context("fork").Pool(len(samples)) as pool:
        results = pool.starmap(fuzz, [(sample, flags) for sample in samples], chunksize=1)
    for sample, counts in zip(samples, results, strict=True):
        print(f"{sample.relative_to(flags.samples)}: {dict(counts)}")
    print(f"In all: {dict(total := sum(results, collections.Counter()))}")
    sys.exit(f"The faults are in {flags.out}." if total["faults"] else 0)


if __name__ == "__main__":
    main()
