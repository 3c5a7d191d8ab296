"""Data parallelism over one device or many. It places all work, the encoders' too."""

import contextlib
import contextvars
import functools
import inspect
import itertools
import json
import logging
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import serialization
from jax.experimental import multihost_utils

from owtal_jax.core.config.options import RuntimeOptions
from owtal_jax.core.errors import InputError

AXIS = "devices"

Tree = TypeVar("Tree")

_in_use = contextvars.ContextVar[Sequence[Any]]("devices", default=())

logger = logging.getLogger(__name__)


def _join_cluster(runtime: RuntimeOptions, patience_s: int) -> None:
    if jax.distributed.is_initialized() or not (runtime.cluster or runtime.coordinator):
        return
    options: dict[str, Any] = {"heartbeat_timeout_seconds": 60}
    if "shutdown_timeout_seconds" in inspect.signature(jax.distributed.initialize).parameters:
        options["shutdown_timeout_seconds"] = patience_s  # JAX 0.7.2 lacks it.
    if runtime.coordinator:
        options |= {
            "coordinator_address": runtime.coordinator,
            "num_processes": runtime.processes,
            "process_id": runtime.process_id,
            "cluster_detection_method": "deactivate",
        }
        if runtime.coordinator.startswith(("127.", "localhost:", "[::1]")):
            options["coordinator_bind_address"] = runtime.coordinator  # Not every interface.
    try:
        jax.distributed.initialize(**options)
    except ValueError as error:
        raise InputError(f"No cluster was found ({error}). Give runtime.coordinator.") from error
    if threading.current_thread() is threading.main_thread():
        # JAX has set a handler that swallows SIGTERM. Python still remembers the one before it.
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)


class Devices:
    """The devices of a job. Every process holds the same state and its own part of a batch."""

    def __init__(self, devices: Sequence[Any]) -> None:
        self.all = list(devices)
        self.local = [device for device in devices if device.process_index == jax.process_index()]
        self.alone = len(self.local) == len(self.all)
        self.is_lead = self.all[0] in self.local
        self.platform: str = self.all[0].platform
        self.copy = self.map(lambda tree: jax.tree.map(jnp.copy, tree))  # Queued, like a step.
        self._replicate = jax.pmap(lambda tree, _: tree, AXIS, in_axes=(None, 0), devices=self.all)

    @classmethod
    def current(cls) -> "Devices":
        """This process's part of the devices that are `in_use`, or else all that it has."""
        return cls(_in_use.get() or jax.local_devices())

    @classmethod
    def first(cls) -> "Devices":
        return cls(cls.current().local[:1])

    @classmethod
    def of_this_process(cls, runtime: RuntimeOptions) -> "Devices":
        """Joins no cluster. Raises RuntimeError if JAX cannot open the platform."""
        platform = None if runtime.platform == "auto" else runtime.platform
        return cls(jax.local_devices(backend=platform)[: runtime.devices])

    @classmethod
    def configured(cls, runtime: RuntimeOptions, patience_s: int = 60) -> "Devices":
        """`patience_s` is how long a process that exits waits for the others to finish."""
        _join_cluster(runtime, patience_s)
        try:
            found = jax.devices(None if runtime.platform == "auto" else runtime.platform)
        except RuntimeError as error:
            extra = {"gpu": "cuda"}.get(runtime.platform, runtime.platform)
            raise InputError(
                f"runtime.platform is {runtime.platform}, but JAX finds no such device. Install "
                f'the driver and `pip install ".[{extra}]"`, or set it to cpu. JAX says: {error}'
            ) from error
        if (runtime.devices or 0) > len(found):
            raise InputError(f"runtime.devices is {runtime.devices}, but there are {len(found)}.")
        devices = cls(sorted(found, key=lambda d: (d.process_index, d.id))[: runtime.devices])
        logger.info(
            "Platform: %s, %d × %s in %d process(es)",
            *(devices.platform, len(devices.all), found[0].device_kind, jax.process_count()),
        )
        if not devices.alone:
            if devices.platform == "cpu":
                # A process that loads a cached step can deadlock in Gloo with one that compiles it.
                jax.config.update("jax_enable_compilation_cache", False)
            # The first collective waits only 30 s for its peers, less than compiling can differ by.
            jax.block_until_ready(
                devices.map(lambda x: jax.lax.psum(x, AXIS))(np.ones(len(devices.local)))
            )
        return devices

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps work that is given no devices, such as an encoder's, to these."""
        token = _in_use.set(self.local)
        try:
            yield
        finally:
            _in_use.reset(token)

    def round_up(self, examples: int) -> int:
        return -(-examples // len(self.all)) * len(self.all)

    def own_part(self, batch: Tree) -> Tree:
        """This process's examples of a global batch."""
        first, count = self.all.index(self.local[0]), len(self.local)

        def part(array: np.ndarray) -> np.ndarray:
            each = len(array) // len(self.all)
            return array[first * each : (first + count) * each]

        return jax.tree.map(part, batch)

    def split(self, part: Tree) -> Tree:
        """Deals this process's examples out to its devices."""
        count = len(self.local)
        return jax.tree.map(lambda x: x.reshape(count, len(x) // count, *x.shape[1:]), part)

    def put(self, split: Tree) -> Tree:
        """Starts to copy split values to their devices, and returns before they arrive."""
        return jax.device_put(split, self._sharding(AXIS))

    def replicate(self, tree: Tree) -> Tree:
        return self._replicate(tree, np.zeros(len(self.local), np.int32))

    def fetch(self, tree: Tree) -> Tree:
        """A host copy of values that are the same on every device."""
        return jax.tree.map(lambda x: np.array(x.addressable_data(0)).reshape(x.shape[1:]), tree)

    def map(self, function: Callable[..., Any], donate_first: bool = False) -> Any:
        """Compiles a per-device function whose arguments are replicated or split."""
        donated = (0,) if donate_first else ()
        return jax.pmap(function, AXIS, devices=self.all, donate_argnums=donated)

    def sharded(self, apply: Callable[..., Any], variables: Any) -> Callable[[Any], Any]:
        """Compiles `apply(variables, batch)` for this process's devices, which share each batch."""
        compiled = functools.partial(jax.jit(apply), jax.device_put(variables, self._sharding()))
        return lambda batch: compiled(self.put(batch))

    def any(self, flag: bool) -> bool:
        """Whether any process raises the flag."""
        return flag if self.alone else bool(multihost_utils.process_allgather(flag).any())

    def from_lead(self, tree: Tree) -> Tree:
        return tree if self.alone else multihost_utils.broadcast_one_to_all(tree)

    def share_out(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """Host work on each item, split among the processes. All of them get every result.

        Results are made of dicts, lists, numbers and NumPy arrays. Every process draws every
        item, as making one may need all the devices.
        """
        if self.alone:
            return list(map(work, items))
        count = jax.process_count()
        own = list(map(work, itertools.islice(items, jax.process_index(), None, count)))
        message = np.frombuffer(serialization.msgpack_serialize(own), np.uint8)
        sizes = multihost_utils.process_allgather(np.int32(len(message)))
        padded = multihost_utils.process_allgather(np.resize(message, sizes.max()))
        shares = [
            serialization.msgpack_restore(row[:size].tobytes())
            for row, size in zip(padded, sizes, strict=True)
        ]
        return [shares[i % count][i // count] for i in range(sum(map(len, shares)))]

    def on_lead(self, action: Callable[[], Any]) -> Any:
        """Runs an action in one process. All get its JSON result, or fail with its error."""
        if self.alone:
            return action()
        outcome: dict[str, Any] = {}
        try:
            outcome["result"] = action() if self.is_lead else None
        except (InputError, OSError) as error:
            outcome["error"] = str(error)
        message = np.frombuffer(json.dumps(outcome).encode(), np.uint8)
        size = int(self.from_lead(np.int32(len(message))))
        received = self.from_lead(np.resize(message, size)).astype(np.uint8)
        outcome = json.loads(received.tobytes())
        if "error" in outcome:
            raise InputError(outcome["error"])
        return outcome["result"]

    def _sharding(self, *axes: str) -> jax.NamedSharding:
        mesh = jax.sharding.Mesh(self.local, (AXIS,))
        return jax.NamedSharding(mesh, jax.sharding.PartitionSpec(*axes))
