"""Long work reports events. They go to a bar in the terminal, or to the process that asked."""

import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import IO, Any, Self, TypeVar

import msgspec
import tqdm

# Holds the descriptor of a pipe, to which a command then writes its events as lines of JSON.
CHANNEL = "OWTAL_PROGRESS_FD"

_UNITS: dict[str, dict[str, Any]] = {
    "B": {"unit_scale": True},
    "": {"bar_format": "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}]"},
}

Item = TypeVar("Item")


class Event(msgspec.Struct, frozen=True):
    """How far one task has come.

    Attributes:
        task: Tells apart the tasks that run at once.
        unit: What `done` and `total` count; empty if only their ratio means anything.
    """

    task: int
    title: str
    unit: str
    done: int
    total: int
    note: str = ""
    is_last: bool = False


Listener = Callable[[Event], None]


class Task:
    """Reports to the process's listener from the start of a `with` block to its end."""

    _numbers = itertools.count()

    def __init__(
        self, title: str, unit: str, total: int, done: int = 0, quiet: bool = False
    ) -> None:
        self._event, self._quiet = Event(next(self._numbers), title, unit, done, total), quiet

    def __enter__(self) -> Self:
        self._report()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def advance(self, count: int = 1, note: str = "") -> None:
        self._report(done=self._event.done + count, note=note)

    def reach(self, done: int) -> None:
        self._report(done=done)

    def close(self) -> None:
        self._report(is_last=True)

    def _report(self, **changes: Any) -> None:
        if not (self._quiet or self._event.is_last):
            self._event = msgspec.structs.replace(self._event, **changes)
            listener()(self._event)


def track(items: Iterable[Item], title: str, unit: str, total: int = 0) -> Iterator[Item]:
    """The items, each counted once it is dealt with. `total` is for those with no length."""
    with Task(title, unit, len(items) if isinstance(items, Sized) else total) as task:
        for item in items:
            yield item
            task.advance()


def read(channel: IO[bytes]) -> Iterator[Event]:
    """The events of a command that was given the other end of this pipe, until it exits."""
    return (msgspec.json.decode(line, type=Event) for line in channel)


@functools.cache
def listener() -> Listener:
    # Taken out, as this process's own children do not inherit the pipe.
    if descriptor := os.environ.pop(CHANNEL, None):
        return functools.partial(_send, int(descriptor))
    return functools.partial(_draw, {})


def _send(descriptor: int, event: Event) -> None:
    """Raises BrokenPipeError, which ends the command, once nobody reads."""
    os.write(descriptor, msgspec.json.encode(event) + b"\n")


def _draw(bars: dict[int, tqdm.tqdm], event: Event) -> None:
    """A bar shows only if its task takes a moment, and is calm enough for a log file."""
    if event.task not in bars:
        bars[event.task] = tqdm.tqdm(
            desc=event.title,
            unit=event.unit,
            initial=event.done,
            total=event.total,
            delay=2.0,
            mininterval=0.2 if sys.stderr.isatty() else 10.0,
            leave=False,
            dynamic_ncols=True,
            **_UNITS.get(event.unit, {}),
        )
    bar = bars[event.task]
    bar.set_postfix_str(event.note, refresh=False)
    bar.update(event.done - bar.n)
    if event.is_last:
        bars.pop(event.task).close()
