"""The video files that were once misread."""

import av
import numpy as np
import pytest

from owtal_jax.core.encoders import decoding
from owtal_jax.core.errors import InputError
from owtal_jax.core.presentation import cutting, pictures


def test_mirror_flag(reference):
    path = reference / "cases/second/mirror_flag.mp4"
    with av.open(str(path)) as container:
        stored = next(container.decode(video=0)).to_ndarray(format="rgb24")
    for frame in (next(decoding.frames(path)), cutting.frame_at(path, 0)):
        np.testing.assert_array_equal(decoding.Converter().picture(frame)[0], stored[:, ::-1])


def test_starts_at_100s(reference):
    assert decoding.duration_s(reference / "cases/second/starts_at_100s.mkv") == 3


@pytest.mark.parametrize(
    "read",
    [decoding.duration_s, lambda path: list(decoding.frames(path))],
    ids=["length", "frames"],
)
def test_cut_5_percent(reference, read):
    with pytest.raises(InputError, match=r"cut off at 190\.00 s of 200\.00 s"):
        read(reference / "cases/second/cut_5_percent.mkv")


def test_ycgco(reference):
    for read in (decoding.duration_s, lambda path: pictures.jpeg(path, 0)):
        with pytest.raises(InputError, match=r"colour matrix .*YCgCo"):
            read(reference / "cases/second/ycgco.mp4")
