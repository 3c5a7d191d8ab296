"""Compiles the paper recipes' real steps for TPU topologies, and lowers them for TPU and CUDA.

Needs no accelerator and no data, but the `libtpu` that matches JAX; scripts/with_libtpu.sh
provides it. This proves that the steps compile and fit, not their numerics or speed.
"""

import argparse
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import topologies

from benchmarks import workloads
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.training.step import Cached, train_steps

STEPS = ("training", "inference")
STEPS_PER_DISPATCH = 25
LOWERED = ("tpu", "cuda")  # These need no libtpu. The devices that JAX finds stand in for theirs.


class Program(NamedTuple):
    name: str
    mapped: Any
    arguments: tuple[Any, ...]


def devices_of(target: str) -> Devices:
    if target in LOWERED:
        return Devices(jax.devices())
    return Devices(topologies.get_topology_desc(target, "tpu").devices)


def programs(work: workloads.Workload, devices: Devices) -> Iterator[Program]:
    """The training and inference steps, with the shapes of their arguments."""
    count = len(devices.all)

    def shaped(tree: Any, shape: Callable[[tuple[int, ...]], tuple[int, ...]]) -> Any:
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct((count, *shape(x.shape)), x.dtype), tree)

    replicated = functools.partial(shaped, shape=lambda shape: shape)
    state = jax.eval_shape(
        functools.partial(work.stage.build_state, work.width), np.uint32(0), np.int32(0)
    )
    plan = work.stage.plan(work.stage.steps.start, devices.round_up(work.stage.batch_size))
    plans = shaped(plan, lambda shape: (STEPS_PER_DISPATCH, shape[0] // count, *shape[1:]))
    corpus = Cached(
        jax.ShapeDtypeStruct((work.corpus_rows // count, work.width), work.precision),
        np.zeros(200, "i4"),
    )
    step = devices.map(functools.partial(train_steps, work.stage, work.precision), True)
    yield Program("training", step, (replicated(state), plans, replicated(corpus)))

    inference, plan, width = work.inference(devices)
    variables = {"params": state.params, "state": state.extras.get("state", state.extras)}
    inputs = (variables, plan, np.zeros((*plan.valid.shape, width), "f4"))
    yield Program("inference", inference.step, replicated(inputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for 'workload target program'")
    pattern = parser.parse_args().only
    print("| Recipe | Step | Target | GFLOP per chip | GB per chip |\n|---|---|---|---|---|")
    done = 0
    for target in ("v5e:2x2", "v5e:4x4", *LOWERED):
        for name, build in workloads.PAPERS.items():
            wanted = [step for step in STEPS if re.search(pattern, f"{name} {target} {step}")]
            for program in programs(build(), devices_of(target)) if wanted else ():
                if program.name not in wanted:
                    continue
                figures = "lowered | "
                if target in LOWERED:
                    traced = jax.jit(program.mapped).trace(*program.arguments)
                    lowered = traced.lower(lowering_platforms=(target,))
                else:
                    lowered = program.mapped.lower(*program.arguments)
                    compiled = lowered.compile()
                    memory = compiled.memory_analysis()
                    used = memory.argument_size_in_bytes + memory.temp_size_in_bytes
                    used += memory.output_size_in_bytes - memory.alias_size_in_bytes
                    figures = f"{compiled.cost_analysis()['flops'] / 1e9:.0f} | {used / 1e9:.2f}"
                if re.search(r"callback|stablehlo\.(send|recv|infeed|outfeed)", lowered.as_text()):
                    raise SystemExit(f"{name} calls the host inside its {program.name} step.")
                print(f"| {name} | {program.name} | {target} | {figures} |", flush=True)
                done += 1
    if not done:
        raise SystemExit(f"Nothing matches {pattern!r}.")


if __name__ == "__main__":
    main()
