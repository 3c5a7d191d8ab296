"""Settings of the whole process, which only a command may make, and never the library."""

import ctypes
import os
import platform

import jax

from owtal_jax.core.storage import files

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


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
        # An entry that cannot be read or written then costs only a compilation and a warning.
        jax.config.update("jax_raise_persistent_cache_errors", False)
