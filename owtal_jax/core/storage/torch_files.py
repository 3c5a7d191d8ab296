"""Reads what `torch.save` wrote, without PyTorch and without executing anything.

Such a file is a pickle whose tensors are views of numbered storages. Since PyTorch 1.6 the pickle
and each storage are members of a zip archive. Before, they followed one another in a plain file.
"""

import functools
import io
import zipfile
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np
from jaxtyping import Shaped

from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage import files, pickles

_OLD_FORMAT_MAGIC = 0x1950A86A20F9469CFC6C
_BFLOAT16 = "u2"  # NumPy lacks it, so it is read as bits and widened.
_STORAGE_TYPES = {
    "Double": "f8",
    "Float": "f4",
    "Half": "f2",
    "BFloat16": _BFLOAT16,
    "Long": "i8",
    "Int": "i4",
    "Short": "i2",
    "Char": "i1",
    "Byte": "u1",
    "Bool": "?",
}


def read_torch(path: files.PathLike) -> Any:
    """The saved object, with a NumPy array for each tensor. Arrays may be read-only views."""
    with pickles.reading(path), files.open_path(path).open("rb") as file:
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        return (_read_zip if is_zip else _read_old_format)(file, str(path))


def read_pickled(path: files.PathLike) -> Any:
    """The same for a file of either `torch.save` or `pickle.dump`, whatever its extension."""

    def storage(data: bytes) -> Any:  # A pickled tensor holds its storage as a file of its own.
        return _read_old_format(io.BytesIO(data), str(path))

    names = _NAMES | {("torch.storage", "_load_from_bytes"): storage}
    with pickles.reading(path), files.open_path(path).open("rb") as file:
        if file.read(2) != b"PK":
            file.seek(0)
            saved = pickles.Unpickler(file, str(path), names).load()
            if not (isinstance(saved, int) and saved == _OLD_FORMAT_MAGIC):
                return pickles.build(saved)
    return read_torch(path)


def _read_zip(file: IO[bytes], where: str) -> Any:
    with zipfile.ZipFile(file) as archive:
        names = archive.namelist()
        folder = names[0].partition("/")[0]
        if f"{folder}/data.pkl" not in names:
            raise InputError(
                f"{where} is an archive of {some(names)}, which PyTorch did not write. "
                "Unzip it, and name one of its files."
            )
        record = f"{folder}/byteorder"
        order = ">" if record in names and archive.read(record) == b"big" else "<"
        with archive.open(f"{folder}/data.pkl") as pickled:
            unpickler = _Unpickler(
                pickled, where, lambda key: archive.read(f"{folder}/data/{key}"), order
            )
            return pickles.build(unpickler.load())


def _read_old_format(file: IO[bytes], where: str) -> Any:
    def plain() -> Any:
        return pickles.Unpickler(file, where).load()

    if plain() != _OLD_FORMAT_MAGIC:
        raise ValueError("torch.save did not write it")
    plain(), plain()  # A version, and facts about the machine. Storages are always little-endian.
    stored: dict[str, bytes] = {}
    unpickler = _Unpickler(file, where, stored.__getitem__, "<")
    saved = unpickler.load()
    for key in map(pickles.as_text, plain()):
        items = int.from_bytes(file.read(8), "little")
        stored[key] = file.read(items * unpickler.dtypes[key].itemsize)
    return pickles.build(saved)


class _Unpickler(pickles.Unpickler):
    def __init__(
        self, file: IO[bytes], where: str, read: Callable[[str], bytes], order: str
    ) -> None:
        super().__init__(file, where, _NAMES)
        self._read, self._order = functools.cache(read), order
        self.dtypes: dict[str, np.dtype] = {}

    def persistent_load(self, reference: Any) -> Any:
        _, code, key, _device, items, *view = reference
        if code not in _STORAGE_TYPES.values() or any(view):
            raise TypeError("it has an unknown kind of storage")
        key = pickles.as_text(key)
        dtype = self.dtypes.setdefault(key, np.dtype(self._order + code))

        def storage() -> Shaped[np.ndarray, " items"]:
            values = np.frombuffer(self._read(key), dtype, items)
            return (values.astype("u4") << 16).view("f4") if code == _BFLOAT16 else values

        return pickles.StandIn(storage, ())


def _tensor(
    storage: Shaped[np.ndarray, " items"],
    offset: int,
    shape: Sequence[int],
    strides: Sequence[int],
    _requires_grad: bool = False,
    _hooks: Any = None,
    flags: Any = None,
) -> Shaped[np.ndarray, "..."]:
    if flags:
        raise TypeError(f"a tensor has the flags {flags}")
    if 0 in shape:
        return np.empty(shape, storage.dtype)
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if min([offset, *shape, *strides]) < 0 or last >= len(storage):
        raise ValueError("a tensor lies outside its storage")
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [n * size for n in strides])


_NAMES: dict[tuple[str, str], Any] = {
    ("torch._utils", "_rebuild_tensor_v2"): _tensor,
    ("torch._utils", "_rebuild_parameter"): lambda tensor, _requires_grad, _hooks: tensor,
    **{("torch", f"{name}Storage"): code for name, code in _STORAGE_TYPES.items()},
}
