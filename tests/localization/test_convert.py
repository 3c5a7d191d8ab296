"""Checkpoints of the CELL authors' program, converted without PyTorch."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import owtal_jax
from owtal_jax import InputError
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.localization.conversion import convert
from owtal_jax.localization.loading import load_saved
from owtal_jax.localization.model import Analyser
from tests import cell_checkpoints, oracle
from tests.helpers import recipe
from tests.torch_files import save

NARROW = {"co2net.attention_width": 4, "co2net.fused_width": 8}


def config_of(folder, videos, overrides):
    """The THUMOS-14 recipe on other videos, each given as its subset, labels and rows."""
    (folder / "features").mkdir()
    database = {}
    for name, (subset, labels, rows) in videos.items():
        np.save(folder / f"features/{name}.npy", rows)
        segments = [{"label": label, "segment": [0, len(rows) * 0.32]} for label in labels]
        database[name] = {"subset": subset, "duration": len(rows) * 0.64, "annotations": segments}
    (folder / "labels.json").write_text(json.dumps({"database": database}))
    paths = {"data.features": folder / "features", "data.annotations": folder / "labels.json"}
    return recipe("thumos", {**paths, "data.unknown": "new", **overrides})


@pytest.fixture
def config(tmp_path):
    rng, videos = np.random.default_rng(0), {}
    for n, label in enumerate(["a", "b", "c", "new"] * 4):
        videos[f"v{n}"] = ("test" if n < 4 else "validation", [label], rng.random((20, 16), "f4"))
    return config_of(tmp_path, videos, NARROW)


@pytest.fixture
def checkpoint(tmp_path):
    return save(cell_checkpoints.small(3), tmp_path / "split0_ckpt.pkl", zipped=False)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.mark.slow
def test_the_oracles_weights_give_the_authors_numbers(reference, tmp_path, exact_products):
    pack, bank = np.load(reference / "oracle/co2net_cell.npz"), oracle.bank(reference)
    names, classes = ("highjump", "tennis", "clip20", "clip5"), list("abcdefghijklmno")
    rows = [bank[pack[f"video/{name}/rows"]] for name in names]
    videos = {name: ("validation", classes, x) for name, x in zip(names[1:], rows[1:], strict=True)}
    config = config_of(tmp_path, videos | {names[0]: ("test", ["a", "new"], rows[0])}, {})
    tensors = cell_checkpoints.from_oracle(oracle.weights(reference, "co2net_cell"))
    convert(save(tensors, tmp_path / "best.pkl"), config, tmp_path / "out")

    model, devices = load_saved(tmp_path / "out"), Devices.first()
    analyses = Analyser(model.method, devices)(
        devices.replicate(model.stages),
        [len(x) for x in rows],
        lambda n: model.features.prepare(rows[n], names[n]),
    )
    for name, analysis in zip(names, analyses, strict=True):
        assert_allclose(analysis.attention, pack[f"video/{name}/A"], rtol=0, atol=1e-5)
        assert_allclose(analysis.activations, pack[f"video/{name}/S"], rtol=0, atol=1e-4)
        assert_allclose(analysis.head["xi"], pack[f"video/{name}/xi"], rtol=0, atol=1e-4)
        assert_allclose(analysis.head["novelty"], pack[f"video/{name}/u_casc"], rtol=0, atol=1e-5)
    highest = max(pack[f"video/{name}/u_casc"] for name in names[1:])  # Element ⌊0.95 × 3⌋.
    assert_allclose(model.threshold, highest, rtol=0, atol=1e-5)
    assert "right class" not in " ".join(model.notes)  # These videos have every class.


@pytest.mark.slow
def test_the_output_is_a_scored_run_that_nothing_else_replaces(tmp_path, config, caplog):
    tensors, out = cell_checkpoints.small(3), tmp_path / "out"
    tensors["mep.weight"] = np.ones(2, "f4")
    tensors["classifier.4.bias"][0] = 99.0  # Every video is of the first class.
    metrics = convert(checkpoint := save(tensors, tmp_path / "last.pkl"), config, out)
    assert "program lacks: mep.weight. " in caplog.text and "only 2 of 6 training" in caplog.text
    notes = " ".join(load_saved(out).notes)
    assert all(name in notes for name in ("last.pkl", "mep.weight", "gaussian.mu", "only 2 of 6"))
    assert metrics == owtal_jax.evaluate(out / "predictions.json", tmp_path / "labels.json")
    assert owtal_jax.Localizer.load(out).predict(tmp_path / "features/v0.npy", all=True)
    assert config.method == "cell"  # The caller's own is unchanged.

    (out / "mine.txt").write_text("")
    assert convert(checkpoint, config, out) == metrics
    before = contents(out)
    assert out / "mine.txt" in before
    with pytest.raises(InputError, match="not from this checkpoint"):
        convert(save(cell_checkpoints.small(3, seed=1), tmp_path / "other.pkl"), config, out)
    config.data.unknown = "c"
    with pytest.raises(InputError, match=r"known classes differ.*another --output"):
        convert(checkpoint, config, out)
    config.data.unknown, config.method = "new", "cell_released"
    with pytest.raises(InputError, match="converted"):
        owtal_jax.train_and_evaluate(config, out)
    assert contents(out) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _: cell_checkpoints.small(15), "knows 15 classes, but the config has 3"),
        (lambda _: cell_checkpoints.small(3, stream=6), r"has the shape \(.*rows of 8 \+ 8"),
        (lambda t: t | {"pl_module.Dist.pos_centers": np.ones((9, 8))}, r"\(9, 8\).*\(6, 8\)"),
        (lambda t: t | {"fusion.0.bias": np.full(8, np.nan)}, r"fusion\.0\.bias is not finite"),
        (lambda t: {k: v for k, v in t.items() if "selfatt" not in k}, r"lacks selfatt\.linear_q"),
        (lambda t: {"epoch": 3, "model": t}, "authors' program.*holds epoch, model"),
        (lambda t: t["fusion.0.bias"], "no named tensors"),
    ],
)
def test_another_checkpoint_is_refused(tmp_path, config, change, message):
    path = save(change(cell_checkpoints.small(3)), tmp_path / "best.pkl")
    with pytest.raises(InputError, match=rf"best\.pkl.*{message}"):
        convert(path, config, tmp_path / "out")
    assert not contents(tmp_path / "out")


def test_a_truncated_checkpoint_is_refused(tmp_path, config, checkpoint):
    checkpoint.write_bytes(checkpoint.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"split0_ckpt\.pkl is truncated"):
        convert(checkpoint, config, tmp_path / "out")


@pytest.mark.parametrize("own", ["", "model/mine.safetensors", "metrics.json", "model.json"])
def test_a_users_files_are_not_replaced(tmp_path, config, checkpoint, own):
    (tmp_path / "out" / own).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "out" / own).write_text("mine")
    before = contents(tmp_path)
    for output in (tmp_path / "out", checkpoint):
        with pytest.raises(InputError, match="--output"):
            convert(checkpoint, config, output)
    assert contents(tmp_path) == before
