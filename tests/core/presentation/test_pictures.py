import io

import numpy as np
import pytest
from PIL import Image

from owtal_jax.core.errors import InputError
from owtal_jax.core.presentation import pictures
from tests import videos


def clock(time):
    return np.full((48, 64, 3), round(30 * time), np.uint8)


def taken(*arguments):
    return Image.open(io.BytesIO(pictures.jpeg(*arguments)))


@pytest.mark.parametrize(("name", "start_s"), [("a.mp4", 0), ("a.avi", 0), ("a.ts", 100)])
def test_the_picture_is_the_frame_on_screen(tmp_path, name, start_s):
    path = videos.write_video(tmp_path / name, clock, 8, fps=2, start_s=start_s)
    levels = [np.mean(taken(path, time)) for time in (0, 3.0, 5.4, 99)]
    assert levels == pytest.approx([0, 90, 150, 225], abs=4)


def test_it_is_upright_with_square_pixels_and_never_enlarged(tmp_path):
    path = videos.write_video(tmp_path / "a.mp4", clock, 1, rotation=90, aspect=2)
    assert taken(path, 0.5, 32).size == (12, 32)
    assert max(taken(path, 0.5).size) == 64


def test_a_bad_file_is_named(tmp_path):
    (tmp_path / "bad.mp4").write_text("no video")
    with pytest.raises(InputError, match=r"bad\.mp4"):
        pictures.jpeg(tmp_path / "bad.mp4", 0)
