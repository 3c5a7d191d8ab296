import os
import pathlib

import jax
import pytest
from hypothesis import HealthCheck, settings

from owtal_jax.core.runtime.process import keep_compiled_programs

UNTIMED = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("seeded", derandomize=True, database=None, **UNTIMED)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that two workers finish together."""
    slow = ("test_devices", "test_tables", "test_export", "end_to_end", "test_notebooks")
    items.sort(
        key=lambda item: next((i for i, name in enumerate(slow) if name in item.path.name), 9)
    )


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps tests, and the commands they start, out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        base = tmp_path_factory.getbasetemp()
        shared = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base
        patch.setenv("OWTAL_CACHE", str(shared / "cache"))
        keep_compiled_programs()
        yield


@pytest.fixture(scope="session")
def reference():
    """The folder of oracles and real data, which may not be redistributed."""
    folder = os.environ.get("OWTAL_REFERENCE_DATA")
    if not folder:
        pytest.skip("OWTAL_REFERENCE_DATA does not name the folder of oracles and real data")
    return pathlib.Path(folder).resolve()


@pytest.fixture
def exact_products():
    """A GPU multiplies float32 matrices at reduced precision unless it is asked not to."""
    with jax.default_matmul_precision("highest"):
        yield


@pytest.fixture(scope="module")
def quick_compilation():
    """For commands whose models are so small that compiling them is nearly all the work."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
        yield
