"""The tf.data pipeline against a plain loop over the user's files."""

import dataclasses

import numpy as np
import pytest

from owtal_jax.core.config.options import DataOptions, RuntimeOptions
from owtal_jax.core.features.corpus import open_corpora
from owtal_jax.core.features.shards import Shards
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.runtime.plan import Example, Plan, generator
from owtal_jax.core.training.feeds import Feed

LENGTHS = (1, 2, 7, 30)


@pytest.mark.parametrize(
    ("dtype", "taps", "with_change"), [("f4", (), False), ("f2", (), True), ("f4", (4,), True)]
)
def test_batches_are_the_planned_rows(tmp_path, monkeypatch, dtype, taps, with_change):
    videos = [generator(rows).normal(size=(rows, 3)).astype(dtype) for rows in LENGTHS]
    for name, video in zip("abcd", videos, strict=True):
        np.save(tmp_path / name, video)
    corpus, _ = open_corpora(DataOptions(features=(str(tmp_path),)), list("abcd"), [], None)
    spec = FeatureSpec((3,), with_change).standardized(videos)
    monkeypatch.delattr(Shards, "read")  # Nothing is read in Python.

    def plan(step):
        rng, examples = generator(0, step), []
        for video in rng.integers(4, size=5):
            shape = (rng.integers(1, 4 + step), *taps)
            rows = rng.integers(LENGTHS[video], size=shape)
            examples.append(Example(video, rows, weights=rng.random(shape) if taps else None))
        return Plan.of(examples, 6, 4 + step)

    def wanted(video, rows, weights):
        x = videos[video].astype(float)
        if with_change:
            x = np.hstack([x, np.gradient(x, axis=0) if len(x) > 1 else 0 * x])
        x = ((x - spec.offset) * spec.scale)[rows]
        return np.einsum("tw,twd->td", weights, x) if taps else x

    streamed = RuntimeOptions(input="streamed")
    feed = Feed(dataclasses.replace(corpus, spec=spec), Devices.first(), streamed)
    for step, dispatch in zip(range(3, 9), feed.dispatches(plan, range(3, 9)), strict=True):
        planned, features = plan(step), dispatch.source.rows
        assert features.devices() == set(Devices.first().all)
        np.testing.assert_array_equal(dispatch.plans.rows[0, 0], planned.rows)
        for index, video in enumerate(planned.video):
            want = wanted(video, planned.rows[index], taps and planned.weights[index])
            np.testing.assert_allclose(features[0, index], want, atol=1e-5)
