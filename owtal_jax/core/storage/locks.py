"""Keeps two jobs out of one folder."""

import _thread
import contextlib
import itertools
import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import filelock
from etils import epath

from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

logger = logging.getLogger(__name__)

NAME = ".lock"
BEAT_S = 10.0


@contextlib.contextmanager
def hold(folder: epath.Path, wait: bool) -> Iterator[None]:
    """Holds the folder's lock, which is freed however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / NAME
    lock: Any = _Lease(path) if files.is_remote(folder) else filelock.FileLock(os.fspath(path))
    for attempt in itertools.count():
        try:
            lock.acquire(timeout=0)
            break
        except filelock.Timeout:
            if not wait:
                raise InputError(
                    f"{folder} is in use by another job. Wait for it, or choose another --workdir."
                ) from None
            if attempt == 0:
                logger.info("Waiting for another job that is using %s", folder)
            time.sleep(0.2)
    try:
        yield
    finally:
        lock.release()


class _Lease:
    """An object store has no locks, so the holder keeps rewriting a file to show that it lives."""

    def __init__(self, path: epath.Path) -> None:
        self._path, self._owner = path, uuid.uuid4().hex
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)

    def acquire(self, timeout: float) -> None:
        if seen := self._read():
            logger.info("Checking whether the last job in %s still runs", self._path.parent)
            for _ in range(6):
                time.sleep(BEAT_S)
                if self._read() not in (seen, ""):
                    raise filelock.Timeout(os.fspath(self._path))
        self._path.write_text(self._owner)
        time.sleep(BEAT_S / 5)  # Of two jobs that start together, the later writer wins.
        if self._read() != self._owner:
            raise filelock.Timeout(os.fspath(self._path))
        self._heart.start()

    def release(self) -> None:
        self._released.set()
        self._heart.join()
        try:
            if self._read().startswith(self._owner):
                self._path.unlink()
        except Exception as error:  # It must not replace the job's own result or exit status.
            logger.warning("Could not remove %s (%r). It will lapse.", self._path, error)

    def _read(self) -> str:
        try:
            return self._path.read_text()
        except FileNotFoundError:
            return ""

    def _keep_beating(self) -> None:
        is_failing = False
        while not self._released.wait(BEAT_S):
            try:
                if not self._read().startswith(self._owner):
                    logger.warning(
                        "Another job took over %s, so this one stops.", self._path.parent
                    )
                    _thread.interrupt_main()
                    return
                self._path.write_text(f"{self._owner} {time.time()}")
                is_failing = False
            except Exception as error:  # gcsfs, aiohttp and google-auth each have their own kinds.
                if not is_failing:
                    logger.warning("Could not renew %s (%r). Trying again.", self._path, error)
                is_failing = True
