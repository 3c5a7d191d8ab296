"""What a model found, in the one shape that every output format is written from."""

import dataclasses
import pathlib
from collections.abc import Mapping, Sequence

# The file of each video that has one, by id.
Media = Mapping[str, pathlib.Path]


@dataclasses.dataclass(frozen=True)
class Span:
    """A detection, or an answer to a query.

    Attributes:
        label: The class, or the query.
        details: The task's own numbers by name, such as novelty or rank.
        unknown: Whether it is an action of no known class.
    """

    start_s: float
    end_s: float
    label: str
    score: float
    details: Mapping[str, float] = dataclasses.field(default_factory=dict)
    unknown: bool = False


@dataclasses.dataclass(frozen=True)
class Findings:
    """One video's spans, best first.

    Attributes:
        kind: What the spans' labels are: "label" or "query".
    """

    video: str
    spans: Sequence[Span]
    duration_s: float | None = None
    media: pathlib.Path | None = None
    kind: str = "label"
