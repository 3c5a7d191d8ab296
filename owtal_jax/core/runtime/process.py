"""Settings of the whole process, which only a command may make, and never the library."""

import contextlib
import ctypes
import functools
import logging
import os
import platform
import shutil
from typing import Any

import jax

from owtal_jax.core.storage import files

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8

logger = logging.getLogger(__name__)


def keep_freed_memory() -> None:
    """Makes glibc reuse large blocks. Call it before any thread starts.

    By default it returns each to the system, so that every step faults its pages in again.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)
        mallopt(_M_ARENA_MAX, 1)  # The other arenas hold no block over 64 MiB.


def keep_compiled_programs() -> None:
    """Turns on JAX's compilation cache, unless the user has placed it."""
    if not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", os.fspath(files.cache_dir() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    _replace_damaged_programs()


@functools.cache
def _replace_damaged_programs() -> None:
    """JAX never writes over an entry that it cannot read, so every later run would stumble on it.

    It has no public hook for this. A release without the private one is left as it is.
    """
    try:
        from jax._src import compilation_cache

        read = compilation_cache.get_executable_and_time
    except (ImportError, AttributeError):
        return

    def read_or_remove(cache_key: str, *args: Any, **kwargs: Any) -> Any:
        try:
            return read(cache_key, *args, **kwargs)
        except Exception:  # Each decompressor, and each back end, has its own.
            entry = os.path.join(jax.config.jax_compilation_cache_dir, f"{cache_key}-cache")
            if not os.path.lexists(entry):
                raise
            logger.info("%s is damaged, so it is compiled again.", entry)
            with contextlib.suppress(FileNotFoundError):  # Another process may have been first.
                (shutil.rmtree if os.path.isdir(entry) else os.unlink)(entry)
            return None, None

    compilation_cache.get_executable_and_time = read_or_remove
