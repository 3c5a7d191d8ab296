import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.base import Shape, TrainingSet
from owtal_jax.localization.models.co2net import CO2Net, CO2NetBackbone, CO2NetOptions, resample
from tests.helpers import batch_of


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


def test_a_lone_stream_serves_as_both():
    options = CO2NetOptions(attention_width=4, fused_width=4)
    lone = CO2NetBackbone(options, Shape(("a", "b"), (3,), 9)).network(0)
    rows = np.random.default_rng(0).normal(size=(2, 9, 3)).astype("f4")
    plain = CO2Net(2, attention_width=4, fused_width=4)
    wanted, variables = plain.init_with_output(jax.random.key(0), np.tile(rows, 2))
    found = lone.apply(variables, batch_of(rows), Noise())
    np.testing.assert_allclose(found.activations, wanted.activations, atol=1e-6)
