"""The host's cores, and work that runs ahead on them."""

import collections
import math
import os
import pathlib
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_QUOTA = pathlib.Path("/sys/fs/cgroup/cpu.max")


def allowed_cores() -> list[int]:
    """Those that Slurm, `taskset` or a container leaves to this process."""
    own = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return sorted(own or range(os.cpu_count() or 1))


def usable_cores() -> int:
    """How many can be kept busy. A container may see all of them, and have the time of fewer."""
    time, period = _QUOTA.read_text().split() if _QUOTA.exists() else ("max", "")
    cores = len(allowed_cores())
    return cores if time == "max" else min(cores, math.ceil(int(time) / int(period)))


def ahead(items: Iterable[Item], places: int) -> Iterator[Item]:
    """The items, each drawn so many places before it is given."""
    drawn: collections.deque[Item] = collections.deque()
    for item in items:
        drawn.append(item)
        if len(drawn) > places:
            yield drawn.popleft()
    yield from drawn
