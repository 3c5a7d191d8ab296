import os
import pickle
import zipfile

import numpy as np
import pytest

from owtal_jax import InputError
from owtal_jax.core.storage.torch_files import read_torch
from tests.torch_files import View, save, state_dict

both_formats = pytest.mark.parametrize("zipped", [True, False])
TWELVE = np.arange(12, dtype="f4")


@both_formats
def test_tensors_of_each_type_in_containers(tmp_path, zipped):
    tensors = {code: TWELVE.reshape(2, 3, 2).astype(code) for code in ("f8", "f4", "f2", "i8", "?")}
    tensors |= {"scalar": np.array(0.25, "f4"), "empty": np.zeros((0, 3), "f4")}
    tensors |= {str(n): TWELVE + n for n in range(6)}  # Storage "10" comes before storage "2".
    found = read_torch(save({"step": [3], "model": state_dict(tensors)}, tmp_path / "a", zipped))
    assert found["step"] == [3] and list(found["model"]) == list(tensors)
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(found["model"][name], tensor, strict=True)


@both_formats
def test_views_of_one_storage_and_bfloat16(tmp_path, zipped):
    halves = View(np.array([0x3FC0, 0xC040], "u2"), 0, (2,), (1,))
    views = [View(TWELVE, 1, (2, 3), (1, 4)), View(TWELVE, 11, (2,), (0,)), halves]
    found = read_torch(save(views, tmp_path / "a.pt", zipped))
    assert [view.tolist() for view in found] == [[[1, 5, 9], [2, 6, 10]], [11, 11], [1.5, -3]]


@pytest.mark.parametrize(
    "view", [(TWELVE, 1, (12,), (1,)), (TWELVE, 0, (2,), (-1,)), (TWELVE[:0], 0, (9,), (1,))]
)
def test_a_tensor_outside_its_storage_is_refused(tmp_path, view):
    with pytest.raises(InputError, match="outside its storage"):
        read_torch(save(View(*view), tmp_path / "a.pt"))


@both_formats
def test_every_truncation_is_an_input_error(tmp_path, zipped):
    whole = save(
        state_dict({"a": TWELVE, "b": TWELVE}), path := tmp_path / "a.pt", zipped
    ).read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"a\.pt"):
            read_torch(path)


@pytest.mark.parametrize("zipped", [True, False, None])
def test_code_is_refused_and_not_run(tmp_path, zipped):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    if zipped is None:
        (tmp_path / "a.pt").write_bytes(pickle.dumps(MakesFolder()))
    else:
        save({"a": TWELVE, "b": MakesFolder()}, tmp_path / "a.pt", zipped)
    with pytest.raises(InputError, match=r"a\.pt.*mkdir.*nothing was run"):
        read_torch(tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()


def test_other_files_are_told_apart(tmp_path):
    with zipfile.ZipFile(tmp_path / "ckpt.zip", "w") as archive:
        archive.writestr("ckpt/split0_ckpt.pkl", "")
    with pytest.raises(InputError, match=r"split0_ckpt\.pkl.*Unzip it"):
        read_torch(tmp_path / "ckpt.zip")
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"a": 1}))
    with pytest.raises(InputError, match=r"torch\.save did not write it"):
        read_torch(tmp_path / "a.pkl")
