"""What each column of a table was taken for, so that the user can be told, and of the rest too."""

import collections
import itertools
import logging
import re
from collections.abc import Sequence

from owtal_jax.core.annotations import fields, tables
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.ids import letters
from owtal_jax.core.errors import some

_UNNAMED = re.compile(r"(Unnamed: \d+)?")  # As pandas saves a blank heading.

_log = logging.getLogger(__name__)


class Columns:
    """A table's columns, each of which is taken for one role at most.

    Attributes:
        roles: By position.
        notes: By position, what to say of a column if it is not used.
        doubts: The same, where the user may have meant it to be read. That takes a warning.
    """

    def __init__(self, table: tables.Table) -> None:
        self.table = table
        self.roles: dict[int, str] = {}
        self.notes: dict[int, str] = {}
        self.doubts: dict[int, str] = {}
        self._blank = {at for at in self.free() if not any(row[at] for row in table.rows)}

    def find(self, names: Sequence[str]) -> int | None:
        """The column with the first of these headings that is not yet taken. Blank ones go last."""
        at = self.table.position(names, without=self.roles.keys() | self._blank)
        return self.table.position(names, without=self.roles) if at is None else at

    def take(self, role: str, at: int | None) -> list[str]:
        """The column's cells, which are all blank if there is no such column."""
        if at is not None:
            self.roles.setdefault(at, role)
        return self.cells(at)

    def cells(self, at: int | None) -> list[str]:
        return ["" if at is None else row[at] for row in self.table.rows]

    def values(self, at: int) -> set[str]:
        """The column's distinct cells, but for blanks."""
        return {cell for cell in set(self.cells(at)) if not fields.is_blank(cell)}

    def free(self) -> list[int]:
        return [at for at in range(len(self.table.header)) if at not in self.roles]

    def holds_ticks(self, at: int) -> bool:
        return all(fields.tick(cell) is not None for cell in self.values(at))

    def is_unnamed(self, at: int) -> bool:
        return bool(_UNNAMED.fullmatch(self.table.header[at]))

    def name(self, at: int) -> str:
        return f"column {at + 1}" if self.is_unnamed(at) else repr(self.table.header[at])

    def doubt_overflow(self, at: int, remedy: str) -> list[int]:
        """The columns with no heading just after this one, which may be more of it or notes."""
        after = list(itertools.takewhile(self.is_unnamed, range(at + 1, len(self.table.header))))
        self.doubts |= dict.fromkeys(after, f"it has no heading; {remedy}")
        return after

    def report(self, sample: Entry) -> None:
        """Logs each column once, as used or not, and what one row became."""
        by_role = collections.defaultdict(list)
        for at, role in sorted(self.roles.items()):
            by_role[role].append(self.name(at))
        used = "; ".join(f"{some(names, 8)} as {role}" for role, names in by_role.items())
        _log.info("%s: columns used: %s.", self.table.where, used)
        unused = [at for at in self.free() if not self.is_unnamed(at) or self.values(at)]
        doubts = {at: "it has no heading" for at in unused if at and self.is_unnamed(at)}
        doubts |= self.doubts
        if unused:
            notes = dict.fromkeys(self._blank, "blank") | self.notes | doubts
            names = (self.name(at) + (f" ({notes[at]})" if at in notes else "") for at in unused)
            level = logging.INFO if doubts.keys().isdisjoint(unused) else logging.WARNING
            _log.log(level, "%s: columns not used: %s.", self.table.where, ", ".join(names))
        _log.info("For example, %s is read as: %s.", sample.where, _described(sample))


def keys(*headings: str) -> frozenset[str]:
    """Headings as `Table.keys` has them."""
    return frozenset(map(letters, headings))


def _described(entry: Entry) -> str:
    facts = [f"video {entry.video!r}", some(map(repr, entry.labels)) or "no action"]
    if entry.bounds:
        facts.append("from {:.10g} to {:.10g} s".format(*entry.bounds))
    if entry.time_s is not None:
        facts.append(f"at {entry.time_s:.10g} s")
    if entry.duration_s:
        facts.append(f"in a video of {entry.duration_s:.10g} s")
    named = {"subset": entry.subset, "group": entry.group}
    facts += [f"{what} {value!r}" for what, value in named.items() if value]
    return ", ".join(facts + ["partly checked"] * entry.is_partial)
