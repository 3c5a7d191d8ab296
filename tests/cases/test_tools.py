"""The labelling tools' files that were once misread."""

import pytest

from owtal_jax.core.annotations import read_videos
from owtal_jax.core.annotations.ids import IdIndex
from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.core.errors import InputError


def test_boris_tabular(reference):
    assert read_videos([reference / "cases/boris_tabular.tsv"]) == [
        Video("clip0", duration_s=15, labels=("jump",), segments=(Segment(2, 6, "jump"),))
    ]


def test_boris_creation_date(reference):
    with pytest.raises(InputError, match=r"line 2.*is a date.*creation date"):
        read_videos([reference / "cases/boris_creation_date.tsv"])


def test_label_studio_uploads(reference):
    names = ["clip1", "clip2", "clip3", "clip4", "day one 5", "clip (6)"]
    videos = read_videos([reference / "cases/label_studio_uploads.json"])
    assert [IdIndex(names).find(video.id) for video in videos] == names
