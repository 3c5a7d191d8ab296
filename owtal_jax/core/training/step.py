"""The training state, and the pure per-device step that advances it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, UInt32

from owtal_jax.core.layers.batch import Batch, Terms, Variables
from owtal_jax.core.layers.noise import Noise, seed_key
from owtal_jax.core.runtime.devices import AXIS
from owtal_jax.core.runtime.plan import Example, Plan

Init = Callable[[Array, Batch], tuple[Variables, Variables]]
Loss = Callable[[Variables, Variables, Batch, Noise], tuple[Terms, Variables]]


class State(NamedTuple):
    """All that a checkpoint holds. `extras` are the variables that no optimiser touches."""

    step: Int[Array, ""]
    key: UInt32[Array, " 2"]
    params: Variables
    optimizer: optax.OptState
    extras: Variables


@dataclasses.dataclass(frozen=True)
class Stage:
    """One stage of training, as the loop sees it.

    Attributes:
        steps: Its range of the run's steps.
        examples: The global batch at a step; a pure function of the step.
        padded_length: The length to which a batch with this longest example is padded.
        init: (key, batch) to the first params and extras.
        loss: (params, extras, batch, noise) to the terms and the new extras.
        refresh: (step, params, extras) to new extras, after every `refresh_every` steps.
        monitor: (params, extras) to held-out metrics, which are logged every `monitor_every`.
    """

    steps: range
    batch_size: int
    examples: Callable[[int], Sequence[Example]]
    init: Init
    loss: Loss
    optimizer: optax.GradientTransformation
    padded_length: Callable[[int], int] = lambda rows: rows
    refresh: Callable[[int, Variables, Variables], Variables] | None = None
    refresh_every: int | None = None
    monitor: Callable[[Variables, Variables], dict[str, float]] | None = None
    monitor_every: int | None = None

    def plan(self, step: int, size: int) -> Plan:
        examples = self.examples(step)
        longest = max(len(example.rows) for example in examples)
        return Plan.of(examples, size, self.padded_length(longest))

    def final_extras(self, state: State) -> Variables:
        """The extras after a last refresh, which no checkpoint holds, so the run can go on."""
        if self.refresh and self.refresh_every and self.steps.stop % self.refresh_every:
            return self.refresh(self.steps.stop, state.params, state.extras)
        return state.extras

    def initial_state(self, width: int, seed: int) -> State:
        """The state before the stage's first step, on the host, for features of this width."""
        build = jax.jit(functools.partial(self.build_state, width))
        return jax.device_get(build(np.uint32(seed), np.int32(self.steps.start)))

    def build_state(self, width: int, seed: UInt32[Array, ""], step: Int[Array, ""]) -> State:
        init_key, run_key = jax.random.split(jax.random.fold_in(seed_key(seed), step))
        first = self.examples(self.steps.start)[0]
        plan = Plan.of([first], 1, self.padded_length(len(first.rows)))
        params, extras = self.init(init_key, plan.batch(jnp.zeros((*plan.valid.shape, width))))
        return State(
            step, jax.random.key_data(run_key), params, self.optimizer.init(params), extras
        )


class Cached(NamedTuple):
    """One device's share of a corpus: its videos end to end. Other videos start at −1."""

    rows: Float[Array | np.ndarray, "N D"]
    starts: Int[Array | np.ndarray, " videos"]

    def features(self, plan: Plan) -> Float[Array, "B T D"]:
        if jax.lax.axis_size(AXIS) == 1:
            return self._take(plan)
        # Each device fills in the examples whose videos it holds, and the sum deals them out.
        named = {"video": plan.video, "rows": plan.rows, "weights": plan.weights}
        whole = plan._replace(**jax.lax.all_gather(named, AXIS, tiled=True))
        is_here = self.starts[whole.video][:, None, None] >= 0
        return jax.lax.psum_scatter(jnp.where(is_here, self._take(whole), 0), AXIS, tiled=True)

    def _take(self, plan: Plan) -> Float[Array, "B T D"]:
        starts = self.starts[plan.video].reshape(-1, *[1] * (plan.rows.ndim - 1))
        return plan.blend(jnp.take(self.rows, starts + plan.rows, axis=0, mode="clip"))


class Streamed(NamedTuple):
    """One batch's features, from the host."""

    rows: Float[Array | np.ndarray, "B T D"]

    def features(self, plan: Plan) -> Float[Array, "B T D"]:
        return jnp.asarray(self.rows)


def train_step(
    stage: Stage, precision: str, state: State, plan: Plan, source: Cached | Streamed
) -> tuple[State, dict[str, Array]]:
    """One update. Every device computes the global loss, so their gradients are averaged."""
    noise = Noise.at(state.key, state.step, jnp.asarray(plan.position))
    batch = plan.batch(source.features(plan).astype(precision), AXIS)

    def total_loss(params: Variables) -> tuple[Array, tuple[dict[str, Array], Variables]]:
        terms, extras = stage.loss(params, state.extras, batch, noise)
        total = jnp.asarray(sum(term.weight * term.value for term in terms.values()))
        values = {f"loss/{name}": term.value for name, term in terms.items()}
        return total, (values | {"loss/total": total}, extras)

    grads, (scalars, extras) = jax.grad(total_loss, has_aux=True)(state.params)
    if jax.lax.axis_size(AXIS) > 1:
        grads = jax.lax.pmean(grads, AXIS)
    updates, optimizer = stage.optimizer.update(grads, state.optimizer, state.params)
    params: Any = optax.apply_updates(state.params, updates)
    scalars["gradient_norm"] = optax.tree.norm(grads)
    return State(state.step + 1, state.key, params, optimizer, extras), scalars


def train_steps(
    stage: Stage, precision: str, state: State, plans: Plan, source: Cached | Streamed
) -> tuple[State, dict[str, Float[Array, " steps"]]]:
    """Runs a stack of plans in one dispatch.

    Their number is static: a GPU would otherwise ask the host after every step whether to go on.
    """
    step = functools.partial(train_step, stage, precision, source=source)
    if len(plans.position) > 1:
        return jax.lax.scan(step, state, plans)
    state, scalars = step(state, jax.tree.map(lambda x: x[0], plans))
    return state, {name: value[None] for name, value in scalars.items()}
