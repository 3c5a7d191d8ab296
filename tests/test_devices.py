"""The same run on one device, on several, and in two processes over loopback."""

import json
import signal
import socket
import time

import numpy as np
import pytest

from tests.helpers import as_flags, command, start

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compilation")]

SHORT = {
    "train.steps": 20,
    "train.log_every": 1,
    "train.checkpoint_every": 5,
    "train.batch_size": 10,
}
RECIPES = {
    "cell": [
        *("owtal_jax.train", "--config=demo"),
        *as_flags({"method": "cell", "cell.refresh_every": 10, "co2net.learning_rate": 5e-5}),
    ],
    "denet": [
        *("grounding_jax.train", "--config=demo_grounding"),
        *as_flags({"method": "denet", "denet.samples": 5, "denet.learning_rate": 4e-4}),
    ],
    "cell_segment": ["owtal_jax.train", "--config=demo"],
    "denet_span": ["grounding_jax.train", "--config=demo_grounding"],
}


def flags(method, folder, **runtime):
    changes = SHORT | {f"runtime.{key}": value for key, value in runtime.items()}
    return [*RECIPES[method], *as_flags(changes), f"--workdir={folder}"]


def cpus(count):
    return {"JAX_NUM_CPU_DEVICES": str(count), "JAX_PLATFORMS": "cpu"}


def start_pair(method, folder, input="streamed"):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = {"coordinator": f"127.0.0.1:{probe.getsockname()[1]}", "processes": 2}
    return [
        start(*flags(method, folder, input=input, process_id=i, **cluster), env=cpus(2))
        for i in (0, 1)
    ]


def finish(processes, status):
    try:
        errors = [process.communicate(timeout=300)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [status] * len(processes), errors
    return errors


def wait_for(condition, processes):
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            processes[0].kill()
        assert all(process.poll() is None for process in processes), finish(processes, None)
        time.sleep(0.002)


def assert_same(folder, wanted):
    got, want = (
        json.loads((f / "checkpoints/20/complete.json").read_text())["notes"]
        for f in (folder, wanted)
    )
    assert len(got["loss/total"]) == 20
    for name in want:
        np.testing.assert_allclose(
            got[name], want[name], rtol=0, atol=1e-4 if "loss" in name else 1e-2, err_msg=name
        )
    got, want = (json.loads((f / "metrics.json").read_text()) for f in (folder, wanted))
    headline = "mAP" if "mAP" in want else "R@1"
    assert got[headline] == pytest.approx(want[headline], abs=2.5)


@pytest.fixture(scope="module", params=RECIPES)
def alone(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    _, err = command(*flags(request.param, folder), env=cpus(1))
    assert err.startswith("Platform: cpu, 1 ×")
    return request.param, folder


def test_four_devices_with_several_steps_a_dispatch(alone, tmp_path):
    method, wanted = alone
    command(*flags(method, tmp_path, steps_per_dispatch=3), env=cpus(4))
    assert_same(tmp_path, wanted)


@pytest.mark.parametrize("alone", ["denet"], indirect=True)
def test_two_streaming_processes(alone, tmp_path):
    method, wanted = alone
    finish(start_pair(method, tmp_path), 0)
    assert_same(tmp_path, wanted)


@pytest.mark.parametrize("alone", ["cell"], indirect=True)
def test_two_streaming_processes_through_a_kill_and_a_sigterm(alone, tmp_path):
    method, wanted = alone
    pair = start_pair(method, tmp_path)
    wait_for((tmp_path / "checkpoints/5/complete.json").exists, pair)
    pair[1].kill()
    pair[0].communicate(timeout=200)
    assert pair[0].returncode != 0

    saved = max(int(file.parent.name) for file in tmp_path.glob("checkpoints/*/complete.json"))
    assert saved < 20
    logs = len(list(tmp_path.glob("events.out.*")))
    pair = start_pair(method, tmp_path)
    wait_for(lambda: len(list(tmp_path.glob("events.out.*"))) > logs, pair)
    pair[1].send_signal(signal.SIGTERM)
    errors = finish(pair, 143)
    assert all(f"Resuming from step {saved}" in error and "on SIGTERM" in error for error in errors)

    finish(start_pair(method, tmp_path, "cached"), 0)
    assert_same(tmp_path, wanted)


@pytest.mark.parametrize("alone", ["cell"], indirect=True)
def test_resuming_on_eight_devices(alone, tmp_path):
    method, wanted = alone
    command(*flags(method, tmp_path), "--config.train.steps=5", env=cpus(1))
    _, err = command(*flags(method, tmp_path), env=cpus(8))
    assert "Resuming from step 5" in err
    assert_same(tmp_path, wanted)


def test_an_absent_accelerator_is_an_error(tmp_path):
    _, err = command(*flags("cell", tmp_path, platform="tpu"), env=cpus(1), status=2)
    assert "finds no such device" in err
