"""ASM-Loc against the numbers of its authors' program."""

import functools

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict
from numpy.testing import assert_allclose

from owtal_jax.core.layers.noise import Noise
from owtal_jax.core.runtime.plan import Example, Plan, bucket
from owtal_jax.localization.models.asmloc.backbone import ASMLocBackbone, ASMLocOptions
from owtal_jax.localization.models.asmloc.warping import Warp
from owtal_jax.localization.models.base import Analysis, Shape, TrainingSet
from tests import oracle
from tests.helpers import batch_of, softmax

pytestmark = pytest.mark.usefixtures("exact_products")
close = functools.partial(assert_allclose, rtol=0)


def our_name(name):
    return name.removeprefix("asm.").replace("attention2", "attention").replace(".bn.", "_norm.")


@pytest.fixture(scope="module")
def variables(reference):
    flat = {}
    for name, array in oracle.weights(reference, "asm_loc").items():
        collection = "state" if name.endswith((".mean", ".variance")) else "params"
        flat[f"{collection}.{our_name(name)}"] = (
            array[0] if array.ndim == 3 and len(array) == 1 else array
        )
    return unflatten_dict(flat, sep=".")


@pytest.fixture(scope="module")
def case(reference):
    pack = np.load(reference / "oracle/asm_loc.npz")
    return lambda name: {
        key.partition("/")[2]: pack[key] for key in pack if key.startswith(f"{name}/")
    }


def backbone_for(want):
    return ASMLocBackbone(
        ASMLocOptions(length=int(want["T"]), dropout=0),
        Shape(tuple("abcdefghijklmno"), (2048,), 99),
    )


def in_rows(table):
    return table * [1, 25, 25, 1] / [1, 16, 16, 1]


def batch_for(plan, videos):
    return batch_of(
        plan.gather(videos.__getitem__),
        plan.valid.sum(axis=1),
        plan.example_mask,
        **plan.inputs,
        **plan.targets,
    )


def check_outputs(snippets, want, pick):
    close(snippets.attention[pick], want["A_fg"], atol=2e-5)
    close(snippets.activations[pick], want["S"], atol=1e-4)
    close(snippets.features[pick].mean(axis=-1), want["E_row_mean"], atol=2e-5)
    close(softmax(np.asarray(snippets.video_logits[pick[0]])), want["p_fg"], atol=2e-5)
    close(
        softmax(np.asarray(snippets.auxiliary["background_logits"][pick[0]])),
        want["p_bg"],
        atol=2e-5,
    )
    if "log_variance" in want:
        close(snippets.auxiliary["log_variance"][pick], want["log_variance"], atol=2e-5)


def check_warp(example, features, proposals, want, prefix=""):
    probe, warp = oracle.replay("feature.probe", (2048,)), Warp.of(len(features), proposals)
    close(warp.weights, want[f"{prefix}w"], atol=2e-6)
    assert warp.length == want[f"{prefix}N"]
    rows, weights = warp.taps()
    for name, taps in (("warped_probe", Example(0, rows, {}, weights)), ("input_probe", example)):
        plan = Plan.of([taps], 1, len(taps.rows))
        close(plan.gather(lambda _: features)[0] @ probe, want[prefix + name], atol=1e-4)
    segments = example.inputs["segments"]
    assert sorted(segments[segments[:, 1] >= 0].tolist()) == want[f"{prefix}segments"].tolist()


def check_table(got, want):
    got = got * [1, 0.64, 0.64, 1]
    got, want = (
        t[np.lexsort((t[:, 3], t[:, 2].round(4), t[:, 1].round(4), t[:, 0]))] for t in (got, want)
    )
    close(got[:, :3], want[:, :3], atol=1e-4)
    close(got[:, 3], want[:, 3], atol=2e-5)


@pytest.mark.parametrize(
    "name",
    [
        "base_highjump",
        "base_tennis",
        "base_highjump_T128",
        "segment_highjump",
        "segment_highjump_T120",
        "segment_tennis",
    ],
)
def test_a_padded_test_video(reference, variables, case, name):
    want = case(name)
    backbone, features = backbone_for(want), oracle.bank(reference)[want["rows"]]
    proposals = in_rows(want["proposals"]) if "proposals" in want else None
    example = backbone.view(0, len(features), proposals, calibrating=False)
    if proposals is not None:
        check_warp(example, features, proposals, want)
    batch = batch_for(Plan.of([example], 1, bucket(len(example.rows) + 1)), [features])
    snippets = jax.device_get(
        jax.jit(backbone.network(int(proposals is not None)).apply)(variables, batch, Noise())
    )
    pick = (0, slice(len(example.rows)))
    check_outputs(snippets, want, pick)

    analysis = Analysis(
        len(features),
        snippets.attention[pick],
        snippets.activations[pick],
        snippets.video_logits[0],
        {},
        proposals,
    )
    found = backbone.propose(analysis, backbone.closed_set(analysis), 0.0)
    check_table(np.column_stack([found.label, found.bounds, found.score]), want["detections"])
    check_table(backbone.next_proposals(analysis, None), want["next_proposals"])


@pytest.mark.parametrize(("name", "stage"), [("train_base", 0), ("train_segment", 1)])
def test_a_training_batch_with_a_filler(reference, variables, case, name, stage):
    want = case(name)
    backbone, labels = backbone_for(want), want["y"].astype("f4")
    videos = [oracle.bank(reference)[want[f"{i}/rows"]] for i in range(4)]
    proposals = [None] * 4
    if stage:
        tables = [in_rows(want[f"{i}/proposals"]) for i in range(4)]
        proposals = [
            table[y[table[:, 0].astype(int)] > 0] for table, y in zip(tables, labels, strict=True)
        ]
    sampler = backbone.sampler(
        TrainingSet(np.array(list(map(len, videos))), labels, proposals), 4, 0, stage
    )
    examples = sorted(sampler(0), key=lambda example: example.video)
    batch = batch_for(Plan.of(examples, 5, 56), videos)

    def loss(params, batch):
        noise = Noise.at(np.zeros(2, np.uint32), 0, np.arange(5))
        snippets, state = backbone.network(stage).apply(
            variables | {"params": params}, batch, noise, mutable="state"
        )
        terms = backbone.loss(snippets, batch)
        total = sum(term.weight * term.value for term in terms.values())
        return total, (
            snippets,
            state,
            {key: term.value for key, term in terms.items()} | {"total": total},
        )

    grads, (snippets, state, terms) = jax.jit(jax.grad(loss, has_aux=True))(
        variables["params"], batch
    )
    check_outputs(snippets, want, (slice(4),))
    assert {f"loss/{key}" for key in terms} == {key for key in want if key.startswith("loss/")}
    for key, value in terms.items():
        close(value, want[f"loss/{key}"], atol=2e-5, err_msg=key)
    names, flat = want["parameter_names"].tolist(), flatten_dict(grads, sep=".")
    oracle.assert_gradients(
        {n: flat[our_name(n)] for n in names}, names, want["grad_norm"], want["grad_probe"]
    )
    if stage:
        close(batch.targets["pseudo_labels"][:4], want["Q"], atol=2e-6)
        for i, example in enumerate(examples):
            check_warp(example, videos[i], proposals[i], want, f"{i}/")
        for module in ("intra", "inter"):
            for statistic, value in state["state"][f"{module}_norm"].items():
                close(value, want[f"{module}_bn_{statistic}"], atol=2e-6)
