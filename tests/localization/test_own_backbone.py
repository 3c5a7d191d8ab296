"""A user's own Flax module as the backbone."""

import json
import pathlib

import flax.linen as nn
import jax
import numpy as np
import pytest

from owtal_jax import InputError, Localizer, train_and_evaluate
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.adapter import Members
from owtal_jax.nn import Snippets
from tests.helpers import batch_of, recipe

SOURCE = """
import flax.linen as nn
import owtal_jax

class Net(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, features, valid, train):
        x = nn.BatchNorm(not train, momentum=0.8)(nn.Dense(32)(features), mask=valid[..., None])
        x = nn.Dropout(0.2, deterministic=not train)(nn.relu(x))
        attention = nn.sigmoid(nn.Dense(1)(x)[..., 0])
        return owtal_jax.nn.Snippets(x, attention, nn.Dense(self.num_classes + 1)(x))
"""


class Dropping(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, features, valid, train):
        x = nn.Dropout(0.5, deterministic=not train)(nn.Dense(6)(features))
        return Snippets(x, nn.sigmoid(x[..., 0]), nn.Dense(self.num_classes + 1)(x))


def test_members_are_the_module_with_their_own_weights_and_draws(exact_products):
    features = np.random.default_rng(0).normal(size=(4, 5, 3)).astype("f4")
    members, batch = Members(Dropping, 2, 3), batch_of(features)
    variables = members.init(jax.random.key(0), batch, Noise())
    _, _, logits = members.apply(variables, batch, Noise())
    for member in range(3):
        own = jax.tree.map(lambda array, at=member: array[at], variables["params"]["module"])
        plain = Dropping(2).apply({"params": own}, features, batch.valid, False).activations
        np.testing.assert_allclose(logits[member], plain[..., :2] - plain[..., 2:], atol=1e-5)
    assert not np.allclose(logits[0], logits[1])

    def dropped(examples):
        noise = Noise.at(np.array([1, 2], "u4"), 0, np.array(examples))
        return members.apply(variables, batch_of(features[examples]), noise)[0] == 0

    whole = dropped([0, 1, 2, 3])
    assert 0.4 < whole.mean() < 0.6 and (whole[0] != whole[1]).any()
    np.testing.assert_array_equal(dropped([2, 3]), whole[:, 2:])  # As on a second device.


class NoBackground(nn.Module):
    def __call__(self, features, valid):
        return Snippets(features, features[..., 0], features[..., :2])


class Bare(nn.Module):
    def __call__(self, features, valid):
        return features


class Unsized(nn.Module):
    width: int


@pytest.mark.parametrize(
    ("module", "message"),
    [(NoBackground, r"activations of shape"), (Bare, "Return owtal_jax.nn"), (Unsized, "width")],
)
def test_a_module_that_does_not_fit_is_told_why(module, message):
    with pytest.raises(InputError, match=message):
        Members(module, 2, 1).init(jax.random.key(0), batch_of(np.ones((2, 5, 3), "f4")), Noise())


@pytest.mark.slow
@pytest.mark.parametrize("method", ["exemplar", "cell_segment", "cell"])
def test_a_module_in_a_file_learns_and_loads_only_when_trusted(method, tmp_path):
    (file := tmp_path / "net.py").write_text(SOURCE)
    settings = {"method": method, "backbone": f"{file}:Net", "train.steps": 150}
    metrics = train_and_evaluate(recipe("demo", settings), run := tmp_path / "run")
    assert metrics["known_mAP"]["avg"] > 30
    with pytest.raises(InputError, match="--trust"):
        Localizer.load(run)
    moved = file.rename(pathlib.Path(tmp_path, "run", "net.py"))
    found = Localizer.load(run, trust=[f"{moved}:Net"]).predict(
        run / "data/features/test_000.npy", all=True
    )
    stored = json.loads((run / "predictions.json").read_text())["results"]["test_000"]
    assert found[0].score == pytest.approx(stored[0]["score"], abs=1e-4)
