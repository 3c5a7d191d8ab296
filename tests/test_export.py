"""Exports, run by the manual's own lines in a process that cannot import this project."""

import json
import pathlib
import re
import subprocess
import sys

import jax
import numpy as np
import pytest

import grounding_jax.export
import owtal_jax.export
from grounding_jax.grounding import model as grounding
from grounding_jax.grounding.config import Settings as GroundingSettings
from grounding_jax.grounding.model import Answerer
from grounding_jax.grounding.model import Network as GroundingNetwork
from grounding_jax.grounding.models.sentences import Language, LanguageOptions
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.runtime.plan import Plan
from owtal_jax.localization import model as localization
from owtal_jax.localization.config import Settings
from owtal_jax.localization.export import export
from owtal_jax.localization.loading import load_saved
from owtal_jax.localization.model import Analyser, Network
from owtal_jax.localization.models.base import Shape
from tests.helpers import batch_of, recipe

RNG = np.random.default_rng(0)
VIDEOS = [RNG.normal(3, 2, (rows, 4)).astype("f4") for rows in (1, 13, 30)]
FORMATS = ("stablehlo", "savedmodel")
OUTSIDE = """
import sys
sys.modules["owtal_jax"] = sys.modules["grounding_jax"] = sys.modules["flax"] = None
for path in pathlib.Path(sys.argv[1]).glob("case*.npz"):
    case = dict(np.load(path))
    network, rows = int(case.pop("network")), case.pop("rows")
    for folder in sys.argv[2:]:
        np.savez(pathlib.Path(folder, path.name), **run(folder, rows, network, **case))
"""


def random_like(shapes):
    return jax.tree.map(
        lambda x: (
            RNG.uniform(0.05, 0.4, x.shape).astype("f4") * RNG.choice([-1, 1], x.shape).astype("f4")
        ),
        shapes,
    )


def with_positive_variances(variables):
    return jax.tree.map_with_path(
        lambda path, x: np.abs(x) if path[-1].key == "variance" else x, variables
    )


def check(model, command, cases, folder, monkeypatch):
    """`cases` pairs a graph's inputs with what the package computes for them."""
    model.save(folder / "model")
    for name in FORMATS:
        monkeypatch.setattr(
            sys,
            "argv",
            ["export", f"--model={folder}", f"--output={folder / name}", f"--format={name}"],
        )
        command.main()
        for path in filter(pathlib.Path.is_file, (folder / name).rglob("*")):
            assert command.__file__.encode() not in path.read_bytes(), path
    for index, (inputs, _) in enumerate(cases):
        np.savez(folder / f"case{index}.npz", **inputs)
    manual = (pathlib.Path(__file__).parents[1] / "docs/outputs.md").read_text()
    script = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1] + OUTSIDE
    subprocess.run(
        [sys.executable, "-c", script, folder, *(folder / name for name in FORMATS)], check=True
    )
    for name in FORMATS:
        for index, (_, wanted) in enumerate(cases):
            got = np.load(folder / name / f"case{index}.npz")
            for key, value in wanted.items():
                np.testing.assert_allclose(
                    got[key], value, atol=1e-4, rtol=0, err_msg=f"{name} {key}"
                )


@pytest.mark.parametrize(
    ("backbone", "method", "with_change"),
    [
        ("co2net", "cell", True),
        ("co2net", "edl", False),
        ("asmloc", "cell_released", True),
        ("snippet", "cell_segment", True),
    ],
)
@pytest.mark.slow
def test_localization(backbone, method, with_change, tmp_path, monkeypatch):
    small = {
        "co2net.attention_width": 4,
        "co2net.fused_width": 8,
        "asmloc.width": 8,
        "cell.node_width": 4,
    }
    settings = Settings.of(recipe("custom", small | {"backbone": backbone, "method": method}))
    spec = FeatureSpec((4,), with_change, stride_s=0.5).standardized(VIDEOS)
    built = localization.build_method(
        settings.backbone, settings.method, Shape(("a", "b"), spec.stream_widths, 20)
    )
    state, devices, stages, cases = (
        built.initial_state(settings.language, ()).arrays,
        Devices.first(),
        [],
        [],
    )
    # One proposal alone stretches nothing, so the graph's input is the video's own rows.
    for stage, proposals in enumerate(
        [None, np.array([[0, 0.2, 0.9, 1.0]])][: 1 + (backbone == "asmloc")]
    ):
        network = Network(built, stage)
        plan = Plan.of([built.backbone.view(0, 8, proposals, False)], 1, 8)
        batch = batch_of(np.zeros((1, 8, spec.width), "f4"), **plan.inputs)
        params, own = random_like(jax.eval_shape(network.init, jax.random.key(0), batch, state))
        stages.append(
            with_positive_variances(
                {"params": params, "state": own | ({"head": state} if state else {})}
            )
        )
        read = lambda video: spec.prepare(VIDEOS[video], "")  # noqa: E731
        analyses = Analyser(built, devices).stage(
            stage, devices.replicate(stages[-1]), [1, 13, 30], read, [proposals] * 3, False
        )
        for rows, found in zip(VIDEOS, analyses, strict=True):
            given = built.backbone.view(0, len(rows), proposals, False).inputs
            wanted = {
                name: getattr(found, name) for name in ("attention", "activations", "video_logits")
            }
            head = {
                name: value if name == "novelty" else value[: len(rows)]
                for name, value in found.head.items()
                if name in ("novelty", "hidden", "input")
            }
            cases.append(
                (
                    {"network": stage, "rows": rows, **given},
                    wanted | head,
                )
            )
    model = localization.Model(
        {"backbone": backbone, "method": method},
        built,
        ("a", "b"),
        spec,
        stages,
        {"threshold": np.float64(0.5)},
    )
    check(model, owtal_jax.export, cases, tmp_path, monkeypatch)


def test_an_export_holds_all_of_a_calibration_with_its_large_arrays_in_files(tmp_path):
    run = pathlib.Path(__file__).with_name("released") / "exemplar1/exemplar"
    model = load_saved(run / "model")
    export(model, tmp_path / "out", "stablehlo")
    held = json.loads((tmp_path / "out/export.json").read_text())["calibration"]
    held |= {name: dict(np.load(tmp_path / f"out/{name}.npz")) for name in ("bank", "readout")}
    np.testing.assert_equal(held, model.calibration)


@pytest.mark.parametrize("name", ["denet", "denet_span"])
@pytest.mark.slow
def test_grounding(name, tmp_path, monkeypatch):
    settings = GroundingSettings.of(
        recipe(
            "demo_grounding",
            {
                "method": name,
                "denet.width": 8,
                "denet.samples": 10,
                "denet.cover": True,
                "span.width": 4,
            },
            "grounding_jax",
        )
    )
    method, spec = grounding.build_method(settings.method), FeatureSpec((4,)).standardized(VIDEOS)
    language, (sentence,) = Language.fit(
        LanguageOptions(required=False, max_words=6), ["a person jumps high"]
    )
    given, devices = language.inputs(sentence), Devices.first()
    exported_names = {name.replace("word_mask", "spoken"): array for name, array in given.items()}
    batch = batch_of(
        np.zeros((1, 8, 4), "f4"), **{name: array[None] for name, array in given.items()}
    )
    params, extras = random_like(
        jax.eval_shape(lambda: GroundingNetwork(method).init(jax.random.key(0), batch))
    )
    variables = with_positive_variances({"params": params, **extras})
    trained_on = np.sort(np.random.default_rng(0).random((30, 2)))
    variables = method.calibrate(variables, trained_on, trained_on[:0], None)
    read = lambda video: spec.prepare(VIDEOS[video], "")  # noqa: E731
    outputs = Answerer(method, language, devices)(
        devices.replicate(variables), range(3), [sentence] * 3, [1, 13, 30], read
    )
    assert ("ranked" in outputs[0]) == (name == "denet")
    if name == "denet_span":  # Its logits for each row come padded.
        for rows, output in zip(VIDEOS, outputs, strict=True):
            output |= {key: output[key][: len(rows)] for key in ("start", "end", "inside")}
    cases = [
        ({"network": 0, "rows": rows, **exported_names}, output)
        for rows, output in zip(VIDEOS, outputs, strict=True)
    ]
    check(
        grounding.Model(name, method, spec, language, variables),
        grounding_jax.export,
        cases,
        tmp_path,
        monkeypatch,
    )
    table = np.load(tmp_path / "stablehlo/words.npz")
    np.testing.assert_array_equal(
        table["vectors"][table["words"].tolist().index("jumps")], given["words"][2]
    )
