"""Runs on gs://, with an in-memory file system in the bucket's place."""

import threading

import fsspec
import numpy as np
import pytest
from etils.epath import backend
from fsspec.implementations.memory import MemoryFileSystem

from owtal_jax import InputError
from owtal_jax.core.features import shards
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.storage import files, locks
from owtal_jax.core.storage.saved_model import SavedModel
from tests.core.training.test_loop import data, train, until  # noqa: F401


class Bucket(MemoryFileSystem):
    """Like an object store, it has no folders but those that its files imply."""

    protocol = ("gs", "gcs")

    @classmethod
    def _strip_protocol(cls, path):
        return "/" + path.removeprefix("gs://").strip("/")

    def mkdir(self, path, **_):
        pass

    def makedirs(self, path, **_):
        pass

    def glob(self, path, **options):
        return [found.lstrip("/") for found in super().glob(path, **options)]


@pytest.fixture(autouse=True)
def bucket(monkeypatch):
    Bucket.store.clear()
    monkeypatch.setattr(type(backend.fsspec_backend), "_get_filesystem", lambda *_: Bucket())
    monkeypatch.setattr(locks, "BEAT_S", 0.1)
    monkeypatch.setattr(backend, "tf_backend", None)  # It would go to the real service.
    assert isinstance(files.open_path("gs://bucket")._backend.fs("gs://bucket"), Bucket)
    assert fsspec.config.conf["gcs"]["use_listings_cache"] is False


def test_a_run_resumes_in_a_bucket(data, tmp_path):  # noqa: F811
    train(data, "gs://bucket/run", until(6))
    state, _ = train(data, "gs://bucket/run")
    np.testing.assert_array_equal(state.params["weight"], train(data, tmp_path)[0].params["weight"])
    folder = files.open_path("gs://bucket/run")
    assert sorted(path.name for path in (folder / "checkpoints").iterdir()) == ["12", "6", "9"]
    assert list(folder.glob("events.out.tfevents*"))
    assert not (folder / ".lock").exists()


def test_shards_and_models_in_a_bucket(data):  # noqa: F811
    source, labels = FeatureSource(data.features), dict.fromkeys("abcd", ())
    shards.prepare(source, labels, "gs://bucket/shards")
    written = set(Bucket.store)
    assert sum(".tfrecord-" in name for name in written) == 4
    np.testing.assert_array_equal(
        shards.prepare(source, labels, "gs://bucket/shards").read("b"), source.read("b")
    )
    assert set(Bucket.store) == written
    for value in (1, 2):
        SavedModel("task", {}, {"net": {"w": np.array(value)}}).save("gs://bucket/run/model")
    assert SavedModel.load("gs://bucket/run", "task").arrays["net"]["w"] == 2


def test_a_live_lease_is_respected_and_a_dead_one_lapses():
    folder = files.open_path("gs://bucket/run")
    (folder / ".lock").write_text("a job that was killed")
    with (
        locks.hold(folder, wait=False),
        pytest.raises(InputError, match="in use"),
        locks.hold(folder, wait=False),
    ):
        pass
    assert not any("_keep_beating" in thread.name for thread in threading.enumerate())


@pytest.mark.parametrize("kind", [OSError, RuntimeError, KeyError])
def test_a_lease_outlives_the_errors_of_its_bucket(monkeypatch, caplog, kind):
    folder, failures = files.open_path("gs://bucket/run"), threading.Semaphore(0)

    def fail(*_, **__):
        failures.release()
        raise kind("the service is down")

    with locks.hold(folder, wait=False):
        with monkeypatch.context() as outage:
            outage.setattr(Bucket, "open", fail)
            assert all(failures.acquire(timeout=120) for _ in range(3))
        with pytest.raises(InputError, match="in use"), locks.hold(folder, wait=False):
            pass
        monkeypatch.setattr(Bucket, "open", fail)  # Nor does one at the end fail the job.
    assert "Could not renew" in caplog.text and "Could not remove" in caplog.text
