"""No command deletes or replaces a file that is not its own."""

import importlib
import json
import os
import pathlib
import shutil

import numpy as np
import pytest

import grounding_jax
import owtal_jax
from owtal_jax import InputError
from owtal_jax.localization.reporting import paper_tables
from tests.helpers import as_flags, recipe

RELEASED = pathlib.Path(__file__).parent / "released/format1"


@pytest.fixture
def main(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in a copy of the released samples. Returns its output."""
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "work"))
    monkeypatch.setattr("owtal_jax.core.runtime.process.platform.libc_ver", lambda: ("", ""))

    def run(module, *flags):
        monkeypatch.setattr("sys.argv", [module, *flags])
        importlib.import_module(module).main()
        return capsys.readouterr().out

    return run


def contents(folder="."):
    return {path: path.read_bytes() for path in pathlib.Path(folder).rglob("*") if path.is_file()}


def put(path, text="mine"):
    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(path).write_text(text)


@pytest.mark.parametrize("package", [owtal_jax, grounding_jax])
@pytest.mark.parametrize(
    "name",
    [
        *("model/mine.safetensors", "report.html", "metrics.json", "predictions.json"),
        *("predictions.jsonl", "floor.json", "checkpoints/1/weights.pt", "stages/0/notes.txt"),
        "config.json",
    ],
)
def test_train_refuses_a_users_own_folder(tmp_path, package, name):
    put(tmp_path / name, '{"format_version": 1}')
    before = contents(tmp_path)
    demo = "demo" if package is owtal_jax else "demo_grounding"
    with pytest.raises(InputError, match=f"not a run.*{name.partition('/')[0]}"):
        package.train_and_evaluate(recipe(demo, task=package.__name__), tmp_path)
    assert contents(tmp_path) == before


def test_a_run_keeps_what_a_user_put_in_it(main):
    mine = [
        "notes.txt",
        ".notes.partial",
        "model/mine.safetensors",
        "model/a-0123456789ab.safetensors",
    ]
    for name in mine:
        put(f"cell_segment/{name}")
    put(earlier := "cell_segment/model/network0-0123456789ab.safetensors")
    config = owtal_jax.default_config()
    stored = json.loads(pathlib.Path("cell_segment/config.json").read_text())
    config.update_from_flattened_dict(stored["config"])
    owtal_jax.train_and_evaluate(config, "cell_segment")
    assert [pathlib.Path("cell_segment", name).read_text() for name in mine] == ["mine"] * 4
    assert not os.path.exists(earlier)


@pytest.mark.parametrize(
    ("output", "more"),
    [
        ("cell_segment/model/model.json", []),
        ("denet/model/model.json", []),
        ("link/model.json", []),
        ("alias.json", []),
        ("cell_segment/model/../config.json", []),
        ("cell_segment/report.html", []),
        ("denet_span/metrics.json", []),
        ("denet_span/checkpoints/4/complete.json", []),
        ("exported/export.json", []),
        ("actions.json", []),  # The labels that the model was trained on.
        ("./tags.csv", ["--annotations=tags.csv"]),
        ("tags.csv", ["--durations=./tags.csv"]),
    ],
)
def test_predict_replaces_no_input_model_or_run(main, output, more):
    os.symlink("cell_segment/model", "link")
    os.symlink("cell/model/model.json", "alias.json")
    for name in ("tags.csv", "exported/export.json", "exported/network0.stablehlo"):
        put(name)
    before = contents()
    with pytest.raises(InputError, match="Give another name"):
        main("owtal_jax.predict", "--model=cell_segment", "features", f"--output={output}", *more)
    assert contents() == before


@pytest.mark.parametrize(
    "output", ["denet_span/predictions.jsonl", "queries.jsonl", "cell_segment/report.html"]
)
def test_grounding_replaces_no_input_model_or_run(main, output):
    flags = ["--model=denet_span/model", "--query=jumps", "features", f"--output={output}"]
    with pytest.raises(InputError, match="Give another name"):
        main("grounding_jax.predict", *flags)


def test_predict_may_write_new_files_in_a_run_and_write_them_again(main):
    for output in ["cell_segment/found.json", "cell_segment/model/found.json", "metrics.json"] * 2:
        main("owtal_jax.predict", "--model=cell_segment", "features/v0.npy", f"--output={output}")
        assert "v0" in json.loads(pathlib.Path(output).read_text())["results"]


@pytest.mark.parametrize("released", [True, False])
def test_a_runs_labels_are_known_from_any_directory(main, monkeypatch, released):
    run = pathlib.Path("cell_segment" if released else "../elsewhere/run").resolve()
    if not released:
        owtal_jax.train_and_evaluate(recipe("custom", TINY), run)
    labels, video = (
        pathlib.Path("actions.json").resolve(),
        pathlib.Path("features/v0.npy").resolve(),
    )
    monkeypatch.chdir(run)
    with pytest.raises(InputError, match="would overwrite the input"):
        main("owtal_jax.predict", "--model=.", str(video), f"--output={labels}")


def test_train_does_not_replace_an_input_that_lies_in_its_run(main):
    labels = shutil.copy("actions.json", "cell_segment/predictions.json")
    with pytest.raises(InputError, match="would replace its input"):
        owtal_jax.train_and_evaluate(
            recipe("custom", TINY | {"data.annotations": labels}), "cell_segment"
        )


def test_tracks_replace_only_earlier_tracks(main):
    flags = ["owtal_jax.predict", "--model=cell_segment", "features/v0.npy", "features/v1.npy"]
    for _ in range(2):
        main(*flags, "--output=found.vtt")
    put("talk.v1.vtt", "WEBVTT\n\nmine")
    before = contents()
    with pytest.raises(InputError, match=r"would replace talk\.v1\.vtt"):
        main(*flags, "--output=talk.vtt")
    assert contents() == before


def test_an_export_replaces_the_whole_of_an_earlier_one(main):
    main("owtal_jax.export", "--model=cell_segment", "--output=exported")
    put("exported/network1.stablehlo")
    main("owtal_jax.export", "--model=cell_segment", "--output=exported")
    assert sorted(os.listdir("exported")) == ["export.json", "network0.stablehlo"]


@pytest.mark.parametrize("output", ["mine", "cell/model", "cell_segment/stages"])
def test_export_refuses_other_folders(main, output):
    put("mine/export.json", "{}")
    put("mine/network0/saved_model.pb")
    before = contents()
    with pytest.raises(InputError, match=r"other files|part of the run"):
        main("owtal_jax.export", "--model=cell", f"--output={output}")
    assert contents() == before


TINY = {
    "data.features": "features",
    "data.annotations": "actions.json",
    "data.stride_s": 0.5,
    "train.steps": 2,
    "co2net.attention_width": 4,
    "co2net.fused_width": 8,
}
TABLE = ["owtal_jax.tables", "--config=custom", "--table=5", "--seeds=1", "--workdir=tables"]


def test_tables_leaves_a_users_table_alone(main):
    put("tables/table5.tex")
    with pytest.raises(InputError, match=r"would replace.*table5\.tex"):
        main(*TABLE, *as_flags(TINY))
    assert contents("tables") == {pathlib.Path("tables/table5.tex"): b"mine"}


@pytest.mark.parametrize("recorded", [True, False])
def test_tables_follows_its_data(main, monkeypatch, caplog, recorded):
    """Without a recorded checksum, the run is as the first release left it."""
    rows = [{"label": "SoftMax", "method": "softmax"}]
    monkeypatch.setitem(paper_tables._PAPER["tables"]["5"]["rows"], "co2net", rows)
    monkeypatch.setattr("jax.clear_caches", lambda: None)
    flags, run = [*TABLE, *as_flags(TINY)], pathlib.Path("tables/co2net-softmax/seed0")
    first = main(*flags)
    if recorded:
        os.utime("features/v0.npy")  # As after a copy: the contents are what counts.
    else:
        record = json.loads((run / "config.json").read_text())
        del record["data_checksum"]
        (run / "config.json").write_text(json.dumps(record))
    assert main(*flags, "--collect") == first
    assert main(*flags, "--list") == ""

    labels = json.loads(pathlib.Path("actions.json").read_text())
    for video, found in json.loads((run / "predictions.json").read_text())["results"].items():
        labels["database"][video]["annotations"] = found[:1]  # The model is now right.
    put("actions.json", json.dumps(labels))
    os.utime("actions.json", (0, 0))  # As when an older file is moved into its place.
    assert "SoftMax | n/a" in main(*flags, "--collect") and "SoftMax | n/a" not in first
    assert "their data has changed" in caplog.text
    assert main(*flags) != first
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["mAP"]["avg"] > 49

    np.save("features/v2.npy", np.load("features/v2.npy") + 1)
    with pytest.raises(InputError, match="training features differ"):
        main(*flags)
