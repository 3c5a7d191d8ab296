"""Reads .npy files, pickled ones too, without executing anything they hold.

A pickle never reaches NumPy's own constructors, which trust their arguments. It can only fill in
inert stand-ins, from which checked arrays are built afterwards.
"""

import contextlib
import math
import pickle
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

import numpy as np
from etils import epath
from jaxtyping import Shaped

from owtal_jax.core.errors import InputError
from owtal_jax.core.storage.files import PathLike


@contextlib.contextmanager
def reading(where: PathLike) -> Iterator[None]:
    """Turns a failure to open or decode a binary file into an InputError."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{where} does not exist. Check the path.") from error
    except PermissionError as error:
        raise InputError(f"{where} cannot be read: permission denied.") from error
    except Exception as error:  # NumPy, pickle, zipfile and h5py raise over a dozen kinds.
        raise InputError(
            f"{where} is truncated, corrupt or of another format ({str(error)[:120]}). "
            "Download or write it again."
        ) from error


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and type that an open .npy file declares; leaves the file at its data."""
    npy = np.lib.format
    is_first_version = npy.read_magic(file) == (1, 0)
    parse = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = parse(file)
    return shape, dtype


def read_npy(path: PathLike) -> Shaped[np.ndarray, "..."]:
    """The array in a .npy file. Python 2's strings come as bytes; pickled numbers are read-only."""
    with reading(path), epath.Path(path).open("rb") as file:
        shape, dtype = read_header(file)
        if not dtype.hasobject:
            if math.prod(shape) * dtype.itemsize > epath.Path(path).stat().length:
                raise EOFError("the header declares more data than the file holds")
            file.seek(0)
            return _with_sound_text(np.lib.format.read_array(file, allow_pickle=False))
        array = build(Unpickler(file, str(path)).load())
        if not isinstance(array, np.ndarray):
            raise TypeError("the pickle is not an array")
        return array


def _with_sound_text(array: Shaped[np.ndarray, "..."]) -> Shaped[np.ndarray, "..."]:
    """NumPy stores any number as a character, and Python fails on it only when it is used."""
    if array.dtype.kind == "U":
        array.astype(array.dtype.newbyteorder("<")).tobytes().decode("utf-32-le")
    return array


class StandIn:
    """A call that the pickle asks for, put off until the whole pickle is read."""

    def __init__(self, make: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.make, self.arguments = make, arguments

    def __setstate__(self, state: Any) -> None:
        self.arguments = (*self.arguments, state)


class _OrderedDict(dict[Any, Any]):
    def __setstate__(self, attributes: Any) -> None:
        """Drops attributes, such as the modules' versions on a PyTorch state_dict."""


class Unpickler(pickle.Unpickler):
    """Loads stand-ins for `build`. `names` has a function or a constant for each further global."""

    def __init__(
        self, file: IO[bytes], where: str, names: Mapping[tuple[str, str], Any] | None = None
    ) -> None:
        super().__init__(file, encoding="bytes")
        self._where, self._names = where, {**_NAMES, **(names or {})}

    def find_class(self, module: str, name: str) -> Any:
        known_as = module.replace("numpy.core", "numpy._core").replace("__builtin__", "builtins")
        if (known_as, name) == ("collections", "OrderedDict"):
            return lambda *items: _OrderedDict(*items)
        if (known_as, name) == ("collections", "defaultdict"):
            return lambda *_factory: {}
        if (known_as, name) not in self._names:
            raise InputError(
                f"{self._where} is a pickle that calls {f'{module}.{name}'[:80]!r}. Only "
                "arrays and plain containers are read, and nothing was run. Save plain arrays."
            )
        meaning = self._names[known_as, name]
        return (lambda *arguments: StandIn(meaning, arguments)) if callable(meaning) else meaning


def build(loaded: Any) -> Any:
    """What an Unpickler loaded, with values in place of its stand-ins."""
    return _build(loaded, {})


def _build(item: Any, built: dict[int, tuple[Any, Any]]) -> Any:
    """`built` keeps shared parts shared, and their ids alive."""
    if not isinstance(item, StandIn | dict | list | tuple | set | frozenset):
        return item
    if id(item) not in built:
        if isinstance(item, StandIn):
            # Letting go of the arguments frees each Latin-1 text as soon as it is bytes.
            arguments, item.arguments = item.arguments, ()
            value = item.make(*(_build(part, built) for part in arguments))
        elif isinstance(item, dict):
            value = {_build(key, built): _build(part, built) for key, part in item.items()}
        else:
            value = type(item)(_build(part, built) for part in item)
        built[id(item)] = item, value
    return built[id(item)][1]


def as_text(text: str | bytes) -> Any:
    """A name as text, though Python 2 pickled it as bytes."""
    return text.decode("ascii") if isinstance(text, bytes) else text


def _dtype(code: str | bytes, _align: bool, _copy: bool, state: tuple[Any, ...]) -> np.dtype:
    dtype = np.dtype(as_text(code))
    if dtype.kind not in "biufcSUO":
        raise TypeError(f"arrays of type {dtype} are not supported")
    return dtype.newbyteorder(as_text(state[1]))


def _array(_class: None, _shape: Any, _code: Any, state: tuple[Any, ...]) -> np.ndarray:
    shape, dtype, is_fortran, data = state[-4:]
    if dtype.hasobject:
        return np.fromiter(data, object, len(data)).reshape(shape)
    return _from_buffer(data, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(data: bytes, dtype: np.dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    """A view, so that a large file is in memory only once."""
    return _with_sound_text(np.frombuffer(data, dtype).reshape(shape, order=order))


def _scalar(dtype: np.dtype, data: bytes) -> np.generic:
    return _with_sound_text(np.frombuffer(data, dtype))[0] if dtype.itemsize else dtype.type()


_NAMES: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): None,  # Only ever an argument, which _array ignores.
    ("numpy", "dtype"): _dtype,
    ("numpy._core.multiarray", "_reconstruct"): _array,
    ("numpy._core.multiarray", "scalar"): _scalar,
    ("numpy._core.numeric", "_frombuffer"): _from_buffer,
    # How Python 3 spells bytes and sets under the older protocols.
    ("_codecs", "encode"): lambda text, _encoding: text.encode("latin1"),
    ("builtins", "bytes"): lambda: b"",
    ("builtins", "set"): set,
    # Only ever a defaultdict's factory, which is ignored.
    ("builtins", "list"): None,
    ("builtins", "dict"): None,
    ("builtins", "frozenset"): frozenset,
}
