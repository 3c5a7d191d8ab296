"""The public modules, used as their docstrings and docs/extending.md show."""

import dataclasses
import doctest
import pathlib
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import owtal_jax
from grounding_jax import nn as grounding
from grounding_jax.grounding.models.denet.method import DeNetOptions
from owtal_jax import InputError, nn
from owtal_jax.localization.models.asmloc.backbone import ASMLocOptions
from owtal_jax.localization.models.cell.method import CellOptions
from owtal_jax.localization.models.co2net import CO2NetOptions

pytestmark = pytest.mark.usefixtures("exact_products")

PAGE = (pathlib.Path(__file__).parents[1] / "docs/extending.md").read_text()
CELL_BLOCK, DENET_BLOCK = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[-2:]
EXPORTS = {name: getattr(module, name) for module in (nn, grounding) for name in module.__all__}
DOCUMENTED = EXPORTS | {"Method": owtal_jax.Method, "Term": owtal_jax.Term}
RECORDS = {"Snippets", "CELLOutput", "DeNetOutput", "Prediction", "Regression"}

KEY = jax.random.key(0)
GRAPH = nn.ClassGraph.from_adjacency(np.eye(3), 1 - np.eye(3))
FEATURES = np.random.default_rng(0).normal(size=(2, 12, 6)).astype("f4")
LABELS = np.array([[1, 0, 0], [1, 1, 0]])


def run(block):
    names = {"__name__": "page"}
    exec(compile(block, "docs/extending.md", "exec", dont_inherit=True), names)
    return names


def random_variables(module, *inputs):
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(module.init, KEY, *inputs)
    return jax.tree.map(lambda x: rng.uniform(-0.4, 0.5, x.shape).astype("f4"), shapes)


def test_the_page_lists_every_export():
    assert [name for name in EXPORTS if f"`{name}`" not in PAGE] == []


def test_the_head_learns_on_a_users_backbone_and_finds_the_unseen_class():
    page = run(CELL_BLOCK)
    assert np.mean(page["losses"][-10:]) < np.mean(page["losses"][:10]) / 2
    assert np.mean(page["unknown"] > np.quantile(page["known"], 0.95)) > 0.9


@pytest.mark.slow
def test_the_denet_example_reaches_every_layer_and_answers():
    page = run(DENET_BLOCK)
    for name, layer in page["grads"].items():
        assert 0 < sum(np.abs(leaf).sum() for leaf in jax.tree.leaves(layer)) < np.inf, name
    assert page["state"]["multi"]["block0"]["norm1"]["mean"].any()
    single, centroids, shares = page["prediction"]
    assert (single.shape, centroids.shape) == ((2, 2), (2, 5, 2))
    assert_allclose(shares.sum(axis=1), 1, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(DOCUMENTED.keys() - RECORDS))
def test_the_docstrings_example(name):
    names = DOCUMENTED | {"jax": jax, "jnp": jnp, "np": np}
    test = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(test)
    assert attempted and not failed


@pytest.mark.parametrize(
    ("options", "modules"),
    [
        (CO2NetOptions, [nn.CO2Net]),
        (ASMLocOptions, [nn.ASMLoc]),
        (CellOptions, [nn.CELLHead, nn.MEP, nn.KBPL]),
        (DeNetOptions, [grounding.DeNet, grounding.VideoEncoder, grounding.SentenceEncoder]),
        (DeNetOptions, [grounding.RegressionBranch, grounding.TemporalBlock]),
    ],
)
def test_the_defaults_are_those_of_training(options, modules):
    for module in modules:
        shared = [field for field in dataclasses.fields(module) if hasattr(options, field.name)]
        assert shared and [f.name for f in shared if f.default != getattr(options, f.name)] == []


@pytest.mark.parametrize("backbone", ["co2net", "asmloc"])
def test_padding_changes_no_term(backbone):
    head = nn.CELLHead(3, node_width=4)
    if backbone == "co2net":
        model, extra = nn.CO2Net(3, attention_width=4, fused_width=8), ()
    else:
        model, extra = nn.ASMLoc(3, width=8, heads=2), (np.array([[[1, 4], [6, 11]]] * 2),)
    variables = random_variables(model, FEATURES, None, *extra)
    variables["state"] = jax.tree.map(np.abs, variables.get("state", {}))
    head_variables = random_variables(head, np.zeros((2, 12, 8)), np.zeros((2, 12)), GRAPH)

    @jax.jit
    def terms(features, valid):
        snippets = model.apply(variables, features, valid, *extra)
        outputs = head.apply(head_variables, snippets.features, snippets.attention, GRAPH, valid)
        if backbone == "co2net":
            own = nn.co2net_loss(snippets, LABELS, valid)
        else:
            own = nn.asmloc_loss(snippets, LABELS, valid, jnp.full((2, features.shape[1], 4), 0.25))
        return own | nn.cell_loss(outputs, LABELS)

    whole, padded = (
        terms(FEATURES[:, :8], None),
        terms(FEATURES, np.tile(np.arange(12) < 8, (2, 1))),
    )
    for name, term in whole.items():
        assert_allclose(padded[name].value, term.value, rtol=1e-4, err_msg=name)


def test_batch_statistics_and_the_terms_that_compare_videos_span_the_named_axis():
    block = grounding.TemporalBlock(kernel_width=3, heads=2)
    variables = random_variables(block, FEATURES)

    def results(features, labels, axis_name=None):
        x, _ = block.apply(variables, features, train=True, axis_name=axis_name, mutable="state")
        streams = {"attention_rgb": x[..., 0], "attention_flow": x[..., 1]}
        snippets = nn.Snippets(x, x[..., 2], x[..., :4], None, streams)
        head = nn.CELLOutput(labels, None, x[:, 0, :3], labels, None)
        coact = nn.co2net_loss(snippets, labels, axis_name=axis_name)["coact"]
        return x, coact.value, nn.cell_loss(head, labels, axis_name=axis_name)["kbpl"].value

    whole = jax.jit(results)(FEATURES, LABELS)
    split = jax.vmap(lambda *own: results(*own, "devices"), axis_name="devices")
    x, coact, kbpl = jax.jit(split)(FEATURES[:, None], LABELS[:, None])
    assert_allclose(x[:, 0], whole[0], atol=1e-5)
    assert min(whole[1:]) > 0
    assert_allclose([coact, kbpl], np.transpose([whole[1:]] * 2), rtol=1e-5)


def test_dropout_follows_the_key_and_differs_between_examples():
    encoder, twins = grounding.VideoEncoder(16), FEATURES[[0, 0]]
    variables = random_variables(encoder, twins)
    dropped = jax.jit(
        lambda key: encoder.apply(variables, twins, train=True, rngs={"dropout": key})
    )
    first, again, other = (dropped(jax.random.key(seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other) and not np.allclose(*first)
    assert_allclose(*encoder.apply(variables, twins), atol=1e-6)


def test_a_graph_from_names_says_what_stands_in(caplog):
    graph = nn.ClassGraph.from_names(["run", "jump", "dive"])
    assert_allclose(graph.neighbour_mean, (1 - np.eye(3)) / 2)
    assert "No word vectors were found" in caplog.text


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.CO2Net(3).init(KEY, FEATURES[0]), r"shape \(batch, time, channels\)"),
        (lambda: nn.ASMLoc(3).init(KEY, FEATURES, np.ones(12)), r"\(2, 12, 6\) and \(12,\)"),
        (lambda: nn.CELLHead(4).init(KEY, FEATURES, FEATURES[..., 0], GRAPH), "has 3 classes"),
        (lambda: nn.ClassGraph.from_adjacency(np.eye(3), np.eye(2)), "adjacency matrix"),
        (lambda: nn.evidence_loss(np.ones((3, 3)), np.arange(3)), "multi-hot"),
        (lambda: nn.ClassGraph.from_names("run"), "a list of classes"),
        (lambda: grounding.fuse(FEATURES, FEATURES[:, 0], norm="channel"), "mean 'channels'"),
        (lambda: grounding.RegressionBranch(regress="center_width").init(KEY, FEATURES), "centre"),
        (lambda: grounding.TemporalBlock(4, 2).init(KEY, FEATURES), "must be odd"),
        (lambda: grounding.min_loss(grounding.Regression(None, None, LABELS), LABELS), "samples"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
