"""What the page keeps beside the label file: each version of it, and what the file cannot say."""

import contextlib
import datetime
import gzip
import logging
import pathlib

import msgspec

from owtal_jax.app.footage import Registry
from owtal_jax.app.marks import Change
from owtal_jax.core.storage import files

FORMAT_VERSION = 1

logger = logging.getLogger(__name__)


class Naming(msgspec.Struct, frozen=True):
    """What the label file cannot say of the classes.

    Attributes:
        classes: In the order of their keys and colours. A blank is a free place.
        declared: The classes that stay although nothing is marked with them.
        renamed: The classes' new names, for a model that has the old ones.
    """

    classes: list[str] = []
    declared: list[str] = []
    renamed: dict[str, str] = {}

    def with_renamed(self, old: str, new: str) -> "Naming":
        """If `new` is a class already, the two are merged."""
        is_free = new not in self.classes
        return Naming(
            [new if name == old and is_free else name for name in self.classes],
            [new if name == old else name for name in self.declared],
            {old: new} | {a: new if b == old else b for a, b in self.renamed.items()},
        )


class Step(msgspec.Struct, omit_defaults=True):
    """What takes back an edit. `what` names it for the user, as in "accept jump"."""

    what: str
    changes: list[Change]
    naming: Naming | None = None


class Memory(msgspec.Struct):
    """memory.json. Videos go by their keys in the registry.

    Attributes:
        digest: Of the label file, as it was last seen.
        last_sound: The newest kept version that could be read, and had rows or was the page's own.
        lost: The changes that bring back the work that other programs have overwritten.
        again: For a video that was checked, the classes that have been added since.
        run: The name of the model that was last in use.
    """

    format_version: int = FORMAT_VERSION
    digest: str = ""
    last_sound: str = ""
    registry: Registry = msgspec.field(default_factory=Registry)
    done: list[Step] = []
    undone: list[Step] = []
    lost: list[Change] = []
    again: dict[str, list[str]] = {}
    naming: Naming = Naming()
    run: str = ""


class History:
    """The folder `labels_history` beside `labels.csv`. Its caller keeps other writers out."""

    def __init__(self, labels: pathlib.Path) -> None:
        self.folder, self._suffix = labels.with_name(f"{labels.stem}_history"), labels.suffix
        self.memory, self._file, self._stored = Memory(), self.folder / "memory.json", b""

    def refresh(self) -> bool:
        """Takes what another server has written. Returns whether there was anything."""
        stored = files.read_bytes(self._file) if self._file.exists() else self._stored
        if stored == self._stored:
            return False
        try:
            version = msgspec.json.decode(stored, type=_Versioned).format_version
            files.check_format_version(version, FORMAT_VERSION, self._file)
            self.memory, self._stored = msgspec.json.decode(stored, type=Memory), stored
        except msgspec.DecodeError as error:
            aside = self._file.replace(self._file.with_suffix(".damaged"))
            logger.warning("%s is damaged (%s), and is now %s.", self._file, error, aside)
        return True

    def save(self) -> None:
        is_begun = self.memory.digest or self.memory.done or self._stored  # Not by looking alone.
        if is_begun and (stored := msgspec.json.encode(self.memory)) != self._stored:
            files.write_bytes(self._file, stored)
            self._stored = stored

    def keep(self, stored: bytes, is_sound: bool) -> None:
        """Adds a version of the label file, unless it is the last one."""
        digest = files.digest(stored)
        if digest == self.memory.digest or not (stored or self.memory.digest):
            return
        now = datetime.datetime.now(datetime.UTC)
        name = f"{now:%Y-%m-%dT%H-%M-%S.%f}{self._suffix}.gz"
        files.write_bytes(self.folder / name, gzip.compress(stored, compresslevel=1))
        self.memory.digest = digest
        self.memory.last_sound = name if is_sound else self.memory.last_sound

    def last_sound(self) -> bytes | None:
        """None if there is none, or the user has cleared it away."""
        with contextlib.suppress(OSError, EOFError):
            return gzip.decompress((self.folder / self.memory.last_sound).read_bytes())
        return None


class _Versioned(msgspec.Struct):
    format_version: int
