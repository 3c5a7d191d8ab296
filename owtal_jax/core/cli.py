"""Command-line plumbing that every entry point shares."""

import argparse
import contextlib
import gc
import io
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from signal import SIG_DFL, SIGTERM, signal
from typing import Any, NoReturn, TypeVar

from owtal_jax.core import progress
from owtal_jax.core.errors import InputError, some

Item = TypeVar("Item")
Result = TypeVar("Result")

LOGGERS = ("owtal_jax", "grounding_jax")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        return prefix + record.getMessage()


class _Once(argparse.Action):
    """Stores a flag's value, which argparse would let a second replace in silence.

    Scripts rely on that to override a setting, so only a second file to score is refused.
    """

    _stored_in: argparse.Namespace | None = None

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if option_string and self._stored_in is namespace:
            if self.dest in ("predictions", "annotations", "queries"):
                parser.error(f"{option_string} is given twice, but takes one value")
            if (earlier := getattr(namespace, self.dest)) != values:
                message = "%s is given twice, so %s replaces %s."
                logging.getLogger(__name__).warning(message, option_string, values, earlier)
        self._stored_in = namespace
        setattr(namespace, self.dest, values)


def parser(command: str, description: str | None) -> argparse.ArgumentParser:
    """A parser for `python -m <command>`. No abbreviations: a later flag would break them."""
    program = sys.argv[0] if sys.argv[0].startswith("owtal ") else f"python -m {command}"
    made = argparse.ArgumentParser(prog=program, description=description, allow_abbrev=False)
    made.register("action", None, _Once)
    return made


def names(text: str) -> tuple[str, ...]:
    """Parses a comma-separated flag."""
    return tuple(name.strip() for name in text.split(",") if name.strip())


def numbers(text: str) -> tuple[float, ...]:
    return tuple(float(name) for name in names(text))


def integers(text: str) -> tuple[int, ...]:
    return tuple(int(name) for name in names(text))


def add_model_flags(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument(
        "--model",
        required=not default,
        default=default,
        metavar="DIR",
        help="a run directory or its model/" + (f" (default: {default})" if default else ""),
    )
    parser.add_argument(
        "--trust",
        type=names,
        default=(),
        metavar="MODULE:CLASS",
        help="your own classes that it uses",
    )


def add_label_flags(parser: argparse.ArgumentParser, has_times: bool = True) -> None:
    """The counterparts of `data.columns`, `data.rename` and `data.fps`."""
    add = parser.add_argument
    add("--columns", metavar="ROLE=HEADING,...", help="how the annotations' columns are read")
    add("--rename", metavar="FILE", help="a table of from,to that merges or renames their classes")
    if has_times:
        add("--fps", type=float, metavar="N", help="the rate, if the annotations count frames")


def by_extension(writers: Mapping[str, Item], output: str | None) -> Item | None:
    """The writer for an --output file, chosen before any work is done."""
    if output is None:
        return None
    for extension in sorted(writers, key=len, reverse=True):
        if output.lower().endswith(extension):
            return writers[extension]
    raise InputError(f"--output={output} must end in {' or '.join(writers)}.")


def each(
    inputs: Mapping[str, Item], work: Callable[[Item], Result]
) -> tuple[dict[str, Result], InputError | None]:
    """Works through a batch in which one bad input does not stop the others.

    Returns:
        The results, and the error to raise once they are written, if any input failed.
    """
    results, errors = {}, {}
    for name, item in progress.track(inputs.items(), "Working", "video"):
        try:
            results[name] = work(item)
        except InputError as error:
            errors[name] = error
    if errors and not results:
        raise next(iter(errors.values()))
    for failure in errors.values():
        logging.getLogger(__name__).warning("%s", failure)
    summary = f"{len(errors)} of {len(inputs)} videos failed: {some(errors)}. The rest are done."
    return results, InputError(summary) if errors else None


@contextlib.contextmanager
def on_sigterm(action: Callable[[], None] = lambda: sys.exit(128 + SIGTERM)) -> Iterator[None]:
    """Answers SIGTERM, which unhandled skips `finally` blocks and leaves partial files behind."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous = signal(SIGTERM, lambda *_: action())
            stack.callback(signal, SIGTERM, previous or SIG_DFL)
        yield


def run(main: Callable[[], None]) -> NoReturn:
    """Runs a command with messages on stderr, and without a traceback for a user's mistake."""
    gc.freeze()  # The imports left many objects, which each collection would walk again.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    for name in LOGGERS:
        logger = logging.getLogger(name)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
    try:
        main()
        sys.stdout.flush()
    except BrokenPipeError:  # As in `predict | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except UnicodeEncodeError as error:  # Libraries in C++ and Rust take only valid text.
        if error.reason != "surrogates not allowed":
            raise
        text = error.object[max(error.start - 100, 0) : error.end + 100]
        _fail(f"{text!r} is not valid UTF-8. Rename the file or folder, or retype the text.")
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(0)


def _fail(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)
