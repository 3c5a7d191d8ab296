"""Hands dispatches to the devices so that they never wait for the host."""

import functools
from collections.abc import Callable, Iterable

import jax
import numpy as np
from jaxtyping import Array, Float

from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.training.feeds import Dispatch
from owtal_jax.core.training.step import Stage, State, train_steps

Scalars = dict[str, Float[np.ndarray, " steps"]]


class Stepper:
    """A stage's compiled step. It consumes the replicated state that it is given."""

    def __init__(self, stage: Stage, precision: str, devices: Devices) -> None:
        self._devices = devices
        self._step = devices.map(functools.partial(train_steps, stage, precision), True)

    def __call__(
        self,
        state: State,
        dispatches: Iterable[Dispatch],
        report: Callable[[Scalars, int], None],
        must_stop: Callable[[], bool] = lambda: False,
    ) -> State:
        """Runs the dispatches, at least one, and reports each one's scalars and number of steps.

        While one runs, the one before it is reported and the next is prepared. Queued work cannot
        be taken back, so only single steps, which a pause would slow, are queued behind each other.
        """
        upcoming = iter(dispatches)
        running = next(upcoming)
        state, scalars = self.launch(state, running)
        for dispatch in upcoming:
            if max(running.steps, dispatch.steps) > 1:
                jax.block_until_ready(scalars)
            if must_stop():
                break
            state, queued = self.launch(state, dispatch)
            report(self._devices.fetch(scalars), running.steps)  # type: ignore[arg-type]
            running, scalars = dispatch, queued
        report(self._devices.fetch(scalars), running.steps)  # type: ignore[arg-type]
        return state

    def launch(self, state: State, dispatch: Dispatch) -> tuple[State, dict[str, Array]]:
        """Queues a dispatch, and returns before its results are ready."""
        counts = np.full(len(self._devices.local), dispatch.steps, np.int32)
        return self._step(state, dispatch.plans, counts, dispatch.source)
