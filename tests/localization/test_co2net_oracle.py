"""CO2-Net with the released CELL head, against the numbers of the authors' program."""

import jax
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict
from numpy.testing import assert_allclose

from owtal_jax.core.layers.masked import top_mean
from owtal_jax.core.layers.noise import Noise
from owtal_jax.core.runtime.plan import bucket
from owtal_jax.localization.model import Network, build_method
from owtal_jax.localization.models.base import Analysis, NoOptions, Shape, Snippets
from owtal_jax.localization.models.co2net import CO2NetOptions, co2net_loss
from owtal_jax.localization.models.pooling import top_snippets
from tests import oracle
from tests.helpers import batch_of

pytestmark = pytest.mark.usefixtures("exact_products")


def by_oracle_name(tree):
    flat = flatten_dict(tree, sep=".")
    return {k.replace("backbone.", "co2.").replace("head.", "cell."): v for k, v in flat.items()}


@pytest.fixture(scope="module")
def pack(reference):
    return np.load(reference / "oracle/co2net_cell.npz")


@pytest.fixture(scope="module")
def params(reference):
    arrays = oracle.weights(reference, "co2net_cell")
    flat = {k.replace("co2.", "backbone.").replace("cell.", "head."): v for k, v in arrays.items()}
    return unflatten_dict(flat, sep=".")


@pytest.fixture(scope="module")
def network():
    shape = Shape(tuple("abcdefghijklmno"), (1024, 1024), 100)
    return Network(
        build_method(("co2net", CO2NetOptions()), ("cell_released", NoOptions()), shape), 0
    )


@pytest.fixture(scope="module")
def forward(network):
    return jax.jit(lambda params, batch: network.module.apply({"params": params}, batch, Noise()))


def test_parameter_count_is_the_published_one(network):
    init = lambda: network.init(jax.random.key(0), batch_of(np.zeros((1, 8, 2048))), {})  # noqa: E731
    params, _ = jax.eval_shape(init)
    assert sum(leaf.size for leaf in jax.tree.leaves(params["backbone"])) == 34_122_770


@pytest.mark.parametrize("video", ["highjump", "tennis", "clip20", "clip5", "clip1"])
def test_a_padded_video(reference, pack, params, forward, video):
    want = {key.rpartition("/")[2]: pack[key] for key in pack if key.startswith(f"video/{video}/")}
    rows = len(want["rows"])
    padded = np.full((1, bucket(rows), 2048), 7.0, np.float32)
    padded[0, :rows] = oracle.bank(reference)[want["rows"]]
    batch = batch_of(padded, [rows])
    snippets, head = forward(params, batch)

    assert_allclose(snippets.auxiliary["attention_rgb"][0, :rows], want["A_rgb"], rtol=0, atol=1e-5)
    assert_allclose(
        snippets.auxiliary["attention_flow"][0, :rows], want["A_flow"], rtol=0, atol=1e-5
    )
    assert_allclose(snippets.attention[0, :rows], want["A"], rtol=0, atol=1e-5)
    assert_allclose(snippets.features[0, :rows].mean(-1), want["X_row_mean"], rtol=0, atol=1e-5)
    assert_allclose(snippets.activations[0, :rows], want["S"], rtol=0, atol=1e-4)
    analysis = Analysis(rows, None, None, np.asarray(snippets.video_logits[0]), {})
    assert_allclose(analysis.class_scores, want["P"], rtol=0, atol=1e-5)
    top = top_snippets(snippets.attention, batch.valid, Noise(), round_up=False)
    assert sorted(top.rows[top.mask].tolist()) == want["theta"].tolist()
    assert_allclose(head["video"][0], want["F"], rtol=0, atol=1e-4)
    assert_allclose(head["xi"][0], want["xi"], rtol=0, atol=1e-4)
    for name in ("e_init", "e_casc"):
        assert (np.abs(head[name][0] - want[name]) <= 1e-4 * want["e_init"]).all()
    assert_allclose(head["u_init"][0], want["u_init"], rtol=0, atol=1e-5)
    assert_allclose(head["novelty"][0], want["u_casc"], rtol=0, atol=1e-5)


def test_losses_gradients_and_three_steps(reference, pack, params, network, forward):
    batch = batch_of(
        oracle.bank(reference)[pack["batch/rows"]], labels=pack["batch/y"].astype("f4")
    )
    snippets, head = forward(params, batch)
    assert_allclose(snippets.attention, pack["batch/A"], rtol=0, atol=1e-5)
    assert_allclose(snippets.activations, pack["batch/S"], rtol=0, atol=1e-4)
    assert_allclose(head["xi"], pack["batch/xi"], rtol=0, atol=1e-4)
    assert_allclose(head["u_init"], pack["batch/u_init"], rtol=0, atol=1e-5)
    assert_allclose(head["novelty"], pack["batch/u_casc"], rtol=0, atol=1e-5)
    optimizer = network.backbone.optimizer(0)

    def loss(params, batch):
        terms, _ = network.loss(params, {}, batch, Noise())
        total = sum(term.weight * term.value for term in terms.values())
        return total, {name: term.value for name, term in terms.items()} | {"total": total}

    @jax.jit
    def step(params, state, batch):
        grads = oracle.gradients(loss, params, batch)
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state, grads

    moved, state, grads = step(params, optimizer.init(params), batch)
    loss_with_tiles = jax.jit(loss)
    _, terms = loss_with_tiles(params, batch)
    assert len(terms) == 10
    for name, value in terms.items():
        assert_allclose(value, pack[f"batch/loss/{name}"], rtol=0, atol=2e-5, err_msg=name)
    names = pack["parameter_names"].tolist()
    oracle.assert_gradients(
        by_oracle_name(grads), names, pack["batch/grad_norm"], pack["batch/grad_probe"]
    )
    for total in pack["batch/total_after_step"]:
        before = moved
        assert_allclose(loss_with_tiles(before, batch)[0], total, rtol=0, atol=3e-4)
        moved, state, _ = step(before, state, batch)
    change = by_oracle_name(jax.tree.map(lambda a, b: np.linalg.norm(a - b), before, params))
    assert_allclose([change[name] for name in names], pack["batch/change_norm"], rtol=2e-2)


def test_loss_terms_with_inactive_hinges(pack):
    x, s, rgb, flow, y = (
        pack[f"small/{n}"].astype("f4") for n in ("X", "S", "A_rgb", "A_flow", "y")
    )
    snippets = Snippets(
        x, (rgb + flow) / 2, s, None, {"attention_rgb": rgb, "attention_flow": flow}
    )
    terms = jax.jit(lambda snippets: co2net_loss(snippets, y))(snippets)
    for name, term in terms.items():
        assert_allclose(
            term.value.mean(), pack[f"small/loss/{name}"], rtol=0, atol=2e-5, err_msg=name
        )


def test_class_scores_of_the_proposal_cases(reference):
    cases = np.load(reference / "oracle/proposals.npz")
    for case in cases["cases"]:
        gated = (cases[f"{case}/A"][:, None] * cases[f"{case}/S"]).astype("f4")
        logits = jax.jit(top_mean, static_argnums=2)(
            gated[None], np.ones((1, len(gated)), bool), 10
        )
        analysis = Analysis(len(gated), None, None, np.asarray(logits[0]), {})
        assert_allclose(analysis.class_scores, cases[f"{case}/P"], rtol=0, atol=1e-5)
