"""`--summary` and `--clips`, which a command writes besides its `--output`."""

import argparse
import dataclasses
import os
from collections.abc import Sequence

from owtal_jax.core.errors import InputError
from owtal_jax.core.features.clips import Inputs
from owtal_jax.core.presentation.outputs import clips, table
from owtal_jax.core.presentation.outputs.spans import VideoSpans
from owtal_jax.core.storage import guards


@dataclasses.dataclass(frozen=True)
class Extras:
    summary: str | None = None
    clips: str | None = None

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("--summary", metavar="FILE.csv", help="also write each label's count and durations")
        add("--clips", metavar="DIR", help="also cut an mp4 of each listed segment")

    @classmethod
    def checked(
        cls, flags: argparse.Namespace, inputs: Inputs, also_read: Sequence[str | None] = ()
    ) -> "Extras":
        """From flags that include --model and --output. Mistakes are found before any work."""
        if flags.summary is not None and not flags.summary.lower().endswith(".csv"):
            raise InputError(f"--summary={flags.summary} must end in .csv.")
        taken = {os.path.realpath(flags.output): "--output"} if flags.output else {}
        for flag, path in (("--summary", flags.summary), ("--clips", flags.clips)):
            if path:
                guards.check_output(path, [*also_read, *inputs.files], flags.model, flag)
                if (other := taken.setdefault(os.path.realpath(path), flag)) != flag:
                    raise InputError(f"{other} and {flag} both name {path}. Give each its own.")
        if flags.clips is not None:
            clips.check(flags.clips, [p for p in inputs.files if p and p != inputs.durations])
        return cls(flags.summary, flags.clips)

    def write(self, videos: Sequence[VideoSpans]) -> None:
        if self.summary:
            table.write_summary(self.summary, videos)
        if self.clips:
            clips.write(self.clips, videos)
