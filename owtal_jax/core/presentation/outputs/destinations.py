"""Where a command writes its results: `--output`, `--summary` and `--clips`."""

import argparse
import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence

from etils import epath

from owtal_jax.core import cli
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.clips import Inputs
from owtal_jax.core.presentation.outputs import clips, table, webvtt
from owtal_jax.core.presentation.outputs.spans import VideoSpans
from owtal_jax.core.storage import guards, receipts
from owtal_jax.core.storage.provenance import Provenance

# How each kind of result begins.
_OPENINGS = (
    rb"(\xef\xbb\xbf)?video,(start,end,(label|query),score|(label|query),count,total_s)[,\r]",
    rb"WEBVTT\n\nNOTE .*\n(\n[\d:.]+ --> [\d:.]+\n.* \(\S+\)\n|\Z)",
    rb'(?s:<!doctype html>\n<html lang="en">\n.*<link rel="icon" href="data:,">\n<title>)',
    rb'\[\{"data": .*"model_version": "owtal-jax"',
    rb'\{"version": "VERSION 1.3", "external_data": \{\}, "format_version"',
    rb'\{"qid": .*"pred_relevant_windows": .*"format_version"',
)


@dataclasses.dataclass(frozen=True)
class Destinations:
    """A command's results, which replace only earlier results that no one has edited or reads.

    Attributes:
        output: Writes `--output`, given the arguments of its writer after the path.
    """

    output: Callable[..., None] | None
    summary: Callable[[Sequence[VideoSpans]], None] | None
    clips: str | None

    @staticmethod
    def add_flags(
        parser: argparse.ArgumentParser, writers: Mapping[str, object], extras: bool = True
    ) -> None:
        add = parser.add_argument
        add("--output", metavar="FILE", help=f"instead of printing: {', '.join(writers)}")
        parser.set_defaults(summary=None, clips=None)
        if extras:
            add("--summary", metavar="FILE.csv", help="also write each label's count and durations")
            add("--clips", metavar="DIR", help="also cut an mp4 of each listed segment")

    @classmethod
    def checked(
        cls,
        flags: argparse.Namespace,
        writers: Mapping[str, Callable[..., None]],
        inputs: Inputs,
        also_read: Sequence[str | None] = (),
    ) -> "Destinations":
        """From flags that include --model. Mistakes are found before any work."""
        writer = cli.by_extension(writers, flags.output)
        if flags.summary is not None and not flags.summary.lower().endswith(".csv"):
            raise InputError(f"--summary={flags.summary} must end in .csv.")
        model, taken = Provenance.of(flags.model), dict[epath.Path, str]()
        for flag in ("--output", "--summary", "--clips"):
            if path := getattr(flags, flag[2:]):
                for target in (path, *webvtt.tracks_beside(path)):
                    guards.check_output(target, [*also_read, *inputs.files, *model.inputs], flag)
                if (other := taken.setdefault(guards.resolved(path), flag)) != flag:
                    raise InputError(f"{other} and {flag} both name {path}. Give each its own.")
        if flags.clips is not None:
            clips.check(flags.clips, [p for p in inputs.files if p and p != inputs.durations])
        # Where a model does not name its examples, any earlier result may have been one.
        looks_ours = _looks_ours if model.is_complete else lambda _: False
        guarded = functools.partial(receipts.guarded, looks_ours)
        return cls(
            guarded("--output", flags.output, writer) if writer else None,
            guarded("--summary", flags.summary, table.write_summary) if flags.summary else None,
            flags.clips,
        )

    def write_extras(self, videos: Sequence[VideoSpans]) -> None:
        if self.summary:
            self.summary(videos)
        if self.clips:
            clips.write(self.clips, videos)


def _looks_ours(file: epath.Path) -> bool:
    with file.open("rb") as stream:
        head = stream.read(1 << 16)
    return any(re.match(opening, head) for opening in _OPENINGS)
