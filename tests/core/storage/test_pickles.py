import os
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from owtal_jax.core.errors import InputError
from owtal_jax.core.storage.pickles import read_npy


def boxed(*items):
    return np.fromiter(items, object, len(items))


def save(path, payload, length=1):
    with open(path, "wb") as file:
        header = {"descr": "|O", "fortran_order": False, "shape": (length,)}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(payload)
    return path


@given(
    array=arrays.arrays(
        st.sampled_from(["<f2", ">f4", "<f8", ">i2", "?", "S3", "<U2"]),
        arrays.array_shapes(min_dims=0, min_side=0),
    ),
    protocol=st.integers(0, 5),
    order=st.sampled_from("CF"),
)
def test_arrays_survive_every_protocol(tmp_path_factory, array, protocol, order):
    payload = pickle.dumps(boxed(array.copy(order)), protocol)
    (found,) = read_npy(save(tmp_path_factory.getbasetemp() / "any.npy", payload))
    np.testing.assert_array_equal(found, array)
    assert found.shape == array.shape


@pytest.mark.parametrize("module", [b"numpy.core", b"numpy._core"])
def test_containers_and_scalars(tmp_path, module):
    value = {"a": [np.float32(1.5), (b"\xff", b"", None)], np.int64(2): {np.str_("é"), np.str_()}}
    payload = pickle.dumps(boxed(value), 2).replace(b"numpy._core", module)
    assert read_npy(save(tmp_path / "a.npy", payload))[0] == value


def test_python_2_strings_are_raw_data(tmp_path):
    payload = (
        b"\x80\x02cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x02\x85cnumpy\ndtype\nU\x02f4K\x00K\x01\x87R(K\x03U\x01<NNNK\x00K\x00K\x00tb"
        b"\x89U\x08" + struct.pack("<2f", -1.5, 3) + b"tb."
    )
    assert read_npy(save(tmp_path / "a.npy", payload)).tolist() == [-1.5, 3]


def test_code_is_refused_and_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.save(tmp_path / "a.npy", boxed(MakesFolder()))
    with pytest.raises(InputError, match=r"a\.npy.*mkdir"):
        read_npy(tmp_path / "a.npy")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("array", [np.arange(4.0), boxed(np.arange(4.0), ["a"])])
def test_every_truncation_is_an_input_error(tmp_path, array):
    np.save(path := tmp_path / "a.npy", array)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"a\.npy"):
            read_npy(path)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_peak_memory_is_near_the_size_of_the_data(tmp_path, protocol):
    videos = np.random.default_rng(0).random((40, 100, 512), np.float32)
    path = save(tmp_path / "a.npy", pickle.dumps(boxed(*videos), protocol), 40)
    tracemalloc.start()
    found = read_npy(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(np.stack(found), videos)
    assert peak < 1.3 * videos.nbytes
