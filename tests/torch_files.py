"""Writes both formats of `torch.save` from their description, as PyTorch is not installed."""

import collections
import dataclasses
import io
import pickle
import struct
import sys
import types
import zipfile
from unittest import mock

import numpy as np

STORAGES = {
    "f8": "Double",
    "f4": "Float",
    "f2": "Half",
    "u2": "BFloat16",
    "i8": "Long",
    "b1": "Bool",
}


@dataclasses.dataclass
class View:
    """A tensor as PyTorch has it. The offset and strides count items of a flat storage."""

    storage: np.ndarray
    offset: int
    shape: tuple
    strides: tuple


def save(saved, path, zipped=True):
    """Each NumPy array or View becomes a tensor on a GPU."""
    torch, utils = types.ModuleType("torch"), types.ModuleType("torch._utils")

    def named(module, name):
        return vars(module).setdefault(name, type(name, (), {"__module__": module.__name__}))

    storages, Stored = {}, collections.namedtuple("Stored", "values")

    class Pickler(pickle.Pickler):
        def reducer_override(self, item):
            if isinstance(item, np.ndarray):
                strides = tuple(int(np.prod(item.shape[n + 1 :])) for n in range(item.ndim))
                item = View(item.flatten(), 0, item.shape, strides)
            if not isinstance(item, View):
                return NotImplemented
            place = (Stored(item.storage), item.offset, item.shape, item.strides)
            return named(utils, "_rebuild_tensor_v2"), (*place, False, collections.OrderedDict())

        def persistent_id(self, item):
            if not isinstance(item, Stored):
                return None
            key, values = storages.setdefault(id(item.values), (str(len(storages)), item.values))
            kind = named(torch, f"{STORAGES[values.dtype.str[1:]]}Storage")
            return ("storage", kind, key, "cuda:0", values.size, *([] if zipped else [None]))

    with mock.patch.dict(sys.modules, {"torch": torch, "torch._utils": utils}):
        Pickler(pickled := io.BytesIO(), protocol=2).dump(saved)
    data = dict(sorted(storages.values(), key=lambda pair: pair[0]))
    if zipped:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("archive/data.pkl", pickled.getvalue())
            for key, values in data.items():
                archive.writestr(f"archive/data/{key}", values.tobytes())
            archive.writestr("archive/version", "3\n")
        return path
    sizes = {"short": 2, "int": 4, "long": 4}
    machine = {"protocol_version": 1001, "little_endian": True, "type_sizes": sizes}
    with open(path, "wb") as file:
        for header in (0x1950A86A20F9469CFC6C, 1001, machine):
            pickle.dump(header, file, protocol=2)
        file.write(pickled.getvalue())
        pickle.dump(list(data), file, protocol=2)
        for values in data.values():
            file.write(struct.pack("<q", values.size) + values.tobytes())
    return path


def state_dict(tensors):
    saved = collections.OrderedDict(tensors)
    saved._metadata = collections.OrderedDict({"": {"version": 1}})
    return saved
