import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from owtal_jax.localization.models.base import Shape, TrainingSet
from owtal_jax.localization.models.co2net import CO2NetBackbone, CO2NetOptions, resample


@given(st.integers(1, 3000), st.integers(1, 600))
def test_each_row_comes_from_its_own_bin(rows, length):
    drawn = resample(rows, length, np.random.default_rng(0))
    assert len(drawn) == length
    for i, row in enumerate(drawn):
        assert i * rows // length <= row <= min((i + 1) * rows // length, rows - 1)


def test_batches_open_with_pairs_and_depend_on_the_step_alone():
    labels = np.eye(3, dtype="f4")[[0, 0, 0, 1, 1, 2]]
    backbone = CO2NetBackbone(CO2NetOptions(length=8), Shape(("a", "b", "lone"), (2, 2), 20))
    examples = backbone.sampler(
        TrainingSet(np.full(6, 20), labels, [None] * 6), 10, seed=0, stage=0
    )
    batches = [[example.video for example in examples(step)] for step in range(50)]
    for videos in batches:
        for first, second in zip(videos[0:6:2], videos[1:6:2], strict=True):
            assert first != second
            assert labels[first] @ labels[second] == 1
    assert any(5 in videos for videos in batches)
    assert [example.video for example in examples(7)] == batches[7] != batches[8]
