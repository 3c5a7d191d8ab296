"""Writing an --output folder whole or not at all, and never over another job's."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Collection, Iterator

from etils import epath

from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage import files, guards, locks

_UNFINISHED = ".unfinished"  # Lists the entries that are on their way in or out.

# The names of the entries in a folder that the caller wrote earlier, and may replace.
Earlier = Callable[[epath.Path], Collection[str]]


def check(output: files.PathLike, earlier: Earlier = lambda _: ()) -> list[epath.Path]:
    """Refuses a place that is taken. Returns the entries that writing there would replace."""
    guards.check_output(output)
    folder = guards.resolved(output)
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise InputError(f"--output={output} is taken by a file. Give a new folder.")
    own, marker = set(earlier(folder)), folder / _UNFINISHED
    with contextlib.suppress(FileNotFoundError):
        own.update(marker.read_text().splitlines())
    held = sorted(folder.glob("[!.]*"))
    if others := [e.name for e in held if e.name not in own and guards.holds_a_file(e)]:
        raise InputError(
            f"--output={output} is taken: it holds other files ({some(others, 3)}). "
            "Give a new folder."
        )
    return [entry for entry in held if entry.name in own]


@contextlib.contextmanager
def writing(output: files.PathLike, earlier: Earlier = lambda _: ()) -> Iterator[epath.Path]:
    """Yields an empty folder on a disk, whose contents become the output's if the block succeeds.

    Of two jobs with one output, the later is refused as `check` would refuse it.
    """
    check(output, earlier)
    folder = guards.resolved(output)
    is_new = not (files.is_remote(folder) or folder.exists())
    if is_new:
        folder.parent.mkdir(parents=True, exist_ok=True)
    beside = os.fspath(folder.parent) if is_new else None
    with tempfile.TemporaryDirectory(".partial", ".", beside) as scratch:
        (staged := epath.Path(scratch) / "staged").mkdir()
        yield staged
        if is_new:
            with contextlib.suppress(OSError):  # Another job was first, as the check will say.
                os.rename(staged, folder)
                return
        with locks.hold(folder, wait=True):
            try:
                _fill(folder, staged, check(output, earlier))
            finally:
                if not files.is_remote(folder):  # A lease removes itself.
                    (folder / locks.NAME).unlink(missing_ok=True)


def _fill(folder: epath.Path, staged: epath.Path, replaced: list[epath.Path]) -> None:
    """For a folder that cannot be renamed into place, as it may be a mount or in a bucket."""
    names = sorted({entry.name for entry in (*replaced, *staged.iterdir())})
    files.write_text(folder / _UNFINISHED, "\n".join(names))
    for entry in sorted(replaced, key=lambda path: path.suffix != ".json"):
        entry.rmtree() if entry.is_dir() else entry.unlink()
    files.copy_tree(staged, folder)
    (folder / _UNFINISHED).unlink()
