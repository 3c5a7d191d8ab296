"""The training loop. It runs one stage of any task, and knows no model."""

import functools
import itertools
import logging
import signal
import threading
from collections.abc import Callable, Iterable

import jax
import numpy as np
from jaxtyping import Array, Float

from owtal_jax.core import cli, progress
from owtal_jax.core.errors import InputError
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.training.feeds import Dispatch, Feed
from owtal_jax.core.training.run import Run
from owtal_jax.core.training.step import Stage, State, train_steps

Scalars = dict[str, Float[np.ndarray, " steps"]]

logger = logging.getLogger(__name__)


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


def fit(stage: Stage, state: State, feed: Feed, run: Run) -> State:
    """Trains from the stage's newest checkpoint, or else from `state`, to the stage's end.

    Raises:
        InputError: If a loss is not finite. The last checkpoint is from before that.
        SystemExit: On SIGTERM, after saving a checkpoint.
    """
    state = _resume(stage, state, run)
    step, devices = int(state.step), run.devices
    if step == stage.steps.stop:
        return state
    stepper = Stepper(stage, run.train.precision, devices)
    plan = functools.partial(stage.plan, size=devices.round_up(stage.batch_size))
    state, terminated = devices.replicate(state), threading.Event()
    bar = progress.bar(
        None, "Training", "step", initial=step, total=stage.steps.stop, disable=not devices.is_lead
    )

    def report(scalars: Scalars, count: int) -> None:
        nonlocal step
        loss = _record(scalars, range(step + 1, step + count + 1), run)
        step += count
        bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
        bar.update(count)

    def must_stop() -> bool:
        return devices.any(terminated.is_set())

    with bar, cli.on_sigterm(terminated.set):
        for pause in _pauses(stage, step, run.train.checkpoint_every):
            state = stepper(state, feed.dispatches(plan, range(step, pause)), report, must_stop)
            if stage.refresh and stage.refresh_every and step % stage.refresh_every == 0:
                extras = stage.refresh(step, *devices.fetch((state.params, state.extras)))
                state = state._replace(extras=devices.replicate(extras))
            stopping = must_stop()
            if stopping or step == stage.steps.stop or step % run.train.checkpoint_every == 0:
                _save(devices.fetch(state), run)
            if stopping:
                bar.close()
                logger.info("Saved step %d on SIGTERM. Run the same command to resume.", step)
                raise SystemExit(128 + signal.SIGTERM)
    return devices.fetch(state)


def _pauses(stage: Stage, step: int, checkpoint_every: int) -> list[int]:
    """The steps after which the host has work to do."""
    periods = [period for period in (checkpoint_every, stage.refresh_every) if period]
    multiples = (range(step - step % n + n, stage.steps.stop, n) for n in periods)
    return sorted({*itertools.chain(*multiples), stage.steps.stop})


def _resume(stage: Stage, state: State, run: Run) -> State:
    def restore() -> object:
        nonlocal state
        if found := run.checkpoints.restore(state, stage.steps):
            state = found[0]
            return found[1]
        return None

    if (curves := run.devices.on_lead(restore)) is None:
        return state
    state = run.devices.from_lead(state)
    run.history.curves = curves
    logger.info("Resuming from step %d", state.step)
    return state


def _save(state: State, run: Run) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
        raise _diverged("a weight", int(state.step), run)
    run.history.flush(int(state.step))
    run.devices.on_lead(lambda: run.checkpoints.save(state, run.history.curves))
    run.history.publish()


def _record(scalars: Scalars, steps: range, run: Run) -> float:
    """Logs a dispatch's scalars and returns its last total loss."""
    for index, step in enumerate(steps):
        values = {name: float(log[index]) for name, log in scalars.items()}
        if broken := [name for name, value in values.items() if not np.isfinite(value)]:
            causes = [name for name in broken if name not in ("loss/total", "gradient_norm")]
            raise _diverged(", ".join(causes or broken), step, run)
        run.history.record(step, values)
    return values["loss/total"]


def _diverged(what: str, step: int, run: Run) -> InputError:
    saved = run.checkpoints.steps()
    kept = f"The checkpoint of step {saved[-1]} is kept" if saved else "No checkpoint was due yet"
    return InputError(
        f"Training stopped at step {step} because {what} is not finite. {kept}. "
        "Try a lower learning rate, or check the scale of the features (data.scale)."
    )
