"""The trace from which `benchmarks.accelerator` reports how long the devices wait."""

import concurrent.futures

import pytest

from benchmarks.waiting import Call, Trace


def test_waiting_is_the_idle_time_before_a_dispatch_without_compiling():
    trace = Trace()
    for kind, sent, ended in [
        ("training", 0, 4),
        ("training", 1, 6),  # Queued, so it works from 4.
        ("inference", 7, 8),
        ("training", 12, 14),  # Waits from 8, but 1 s of that compiles.
    ]:
        trace.calls.append(Call(kind, sent, sent == 1, finished := concurrent.futures.Future()))
        finished.set_result(ended)
    trace._compiling += [(0, 2), (9, 10)]
    wanted = {"dispatches": 3, "queued": 1, "working_s": 2 + 2 + 2, "waiting": 3 / 9}
    assert trace.summary("training") == pytest.approx(wanted)
