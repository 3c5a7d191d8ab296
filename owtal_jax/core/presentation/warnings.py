"""Keeps the warnings that are logged, for a report."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

from owtal_jax.core.cli import LOGGERS


class _Recorder(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())
        logger: Any = logging.getLogger(record.name)
        while logger and logger.handlers in ([], [self]):
            logger = logger.propagate and logger.parent
        if not logger and logging.lastResort:  # Python prints only what no handler takes.
            logging.lastResort.handle(record)


@contextlib.contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """A list that grows with each warning logged. Inside another such block, it is that one's."""
    loggers = list(map(logging.getLogger, LOGGERS))
    outer = next((h for h in loggers[0].handlers if isinstance(h, _Recorder)), None)
    recorder = outer or _Recorder()
    with contextlib.ExitStack() as stack:
        for logger in () if outer else loggers:
            logger.addHandler(recorder)
            stack.callback(logger.removeHandler, recorder)
        yield recorder.messages
