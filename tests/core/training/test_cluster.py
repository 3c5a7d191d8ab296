"""Joining a cluster, here of one process on loopback."""

import os
import signal
import socket
import subprocess
import sys

JOIN_AND_TERMINATE = """
import signal, sys
from owtal_jax.core.config.options import RuntimeOptions
from owtal_jax.core.runtime.devices import Devices

Devices.configured(RuntimeOptions(coordinator=sys.argv[1], processes=1, process_id=0))
signal.raise_signal(signal.SIGTERM)
"""


def test_sigterm_ends_a_member_that_is_not_training_yet():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        coordinator = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-c", JOIN_AND_TERMINATE, coordinator]
    ended = subprocess.run(command, env=os.environ | {"JAX_PLATFORMS": "cpu"}, timeout=120)
    assert ended.returncode == -signal.SIGTERM
