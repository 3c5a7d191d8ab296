"""No command deletes or replaces a file that is not its own."""

import importlib
import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import grounding_jax
import owtal_jax
from owtal_jax import InputError
from owtal_jax.core.presentation.outputs import Span, VideoSpans, clips
from owtal_jax.core.storage import files
from owtal_jax.localization.reporting import paper_tables
from tests import videos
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
    with pytest.raises(InputError, match=r"would overwrite the input found\.v0\.vtt"):
        main(*flags, "--output=found.vtt", "--annotations=found.v0.vtt")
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


@pytest.mark.parametrize("flag", ["--output", "--summary"])
@pytest.mark.parametrize("target", ["tables/v0.csv", "elsewhere/v1.csv"])
def test_predict_replaces_no_input_that_it_finds_in_a_folder(main, flag, target):
    for name in ("tables/v0.csv", "elsewhere/v1.csv"):
        put(name)
        np.savetxt(name, np.load("features/v0.npy"), delimiter=",")
    os.symlink("../elsewhere/v1.csv", "tables/v1.csv")
    before = contents()
    with pytest.raises(InputError, match=f"{flag} would overwrite {target}"):
        main("owtal_jax.predict", "--model=cell_segment", "tables", f"{flag}={target}")
    assert contents() == before
    for _ in range(2):
        main("owtal_jax.predict", "--model=cell_segment", "tables", f"{flag}=tables/found.csv")


PREDICT = ["owtal_jax.predict", "--model=cell_segment", "features/v0.npy"]
GROUND = ["grounding_jax.predict", "--model=denet_span", "--query=jumps", "features/v0.npy"]


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        *((PREDICT, f"--output=a.{e}") for e in ("csv", "json", "vtt", "html", "labelstudio.json")),
        (PREDICT, "--summary=a.csv"),
        pytest.param(GROUND, "--output=a.jsonl", marks=pytest.mark.slow),
    ],
)
def test_a_result_is_replaced_until_someone_edits_it(main, command, flag):
    output = pathlib.Path(flag.partition("=")[2])
    main(*command, flag)
    main(*command, flag)
    shutil.rmtree(files.cache_dir() / "receipts")  # As on another machine.
    main(*command, flag)
    output.write_bytes(edited := output.read_bytes().replace(b"0", b"1"))
    with pytest.raises(InputError, match="would overwrite"):
        main(*command, flag)
    assert output.read_bytes() == edited
    output.unlink()
    main(*command, flag)


def test_corrections_outlive_a_result_that_has_no_receipt(main, caplog):
    main(*PREDICT, "--output=found.csv")
    result = pathlib.Path("found.csv").read_bytes()
    pathlib.Path("same.csv").write_bytes(result)
    pathlib.Path("corrected.csv").write_bytes(corrected := result + b"v0,1,2,spin,1\r\n")
    before = contents()
    for name in ("same.csv", "corrected.csv") * 2:
        main(*PREDICT, f"--output={name}")
        assert pathlib.Path(name).read_bytes() == result
    (kept,) = contents().keys() - before.keys()
    assert kept.read_bytes() == corrected and kept.name in caplog.text


def teach(main, model, examples, output):
    flags = [f"--model={model}", f"--annotations={examples}", f"--output={output}"]
    return main("owtal_jax.teach", *flags, "features")


EXAMPLE = "video,start,end,label\nv0,2,6,spin\n"


def test_a_taught_model_knows_all_that_it_was_made_from(main):
    """Each is an unedited result, which only the model's record of it protects."""
    main(*PREDICT, "--output=labels.csv")
    record = json.loads(pathlib.Path("cell_segment/config.json").read_text())
    put(
        "cell_segment/config.json", json.dumps(record | {"inputs": [os.path.abspath("labels.csv")]})
    )
    for examples, model, output in [("a.csv", "cell_segment", "once"), ("b.csv", "once", "twice")]:
        put(examples, "video,start,end,label,score\r\nv0,2,6,spin,1\r\n")
        teach(main, model, examples, output)
    flags, before = ["owtal_jax.predict", "--model=twice", "features/v0.npy"], contents()
    for name in ("labels.csv", "actions.json", "a.csv", "b.csv"):
        with pytest.raises(InputError, match="would overwrite the input"):
            main(*flags, f"--output={name}")
    assert contents() == before


def test_a_taught_model_without_a_record_spares_whatever_may_be_its_examples(main):
    sample = RELEASED.parent / "taught2"
    flags = ["owtal_jax.predict", f"--model={sample}/taught", f"{sample}/features/v0.npy"]
    put("examples.csv", EXAMPLE)
    shutil.copy(RELEASED.parent / "labels1/predicted.csv", "corrected.csv")
    before = contents()
    for name in ("actions.json", "examples.csv", "corrected.csv"):
        with pytest.raises(InputError, match="would overwrite"):
            main(*flags, f"--output={name}")
    assert contents() == before
    for _ in range(2):
        main(*flags, "--output=found.csv")
    main(*PREDICT, "--output=corrected.csv")


@pytest.mark.parametrize("exists", [False, True])
def test_of_two_teachers_with_one_output_the_later_is_refused(main, monkeypatch, exists):
    put("spin.csv", EXAMPLE)
    put("hop.csv", EXAMPLE.replace("spin", "hop"))
    if exists:
        os.mkdir("more")
    write = files.write_json

    def overtaken(*arguments):
        monkeypatch.setattr(files, "write_json", write)
        teach(main, "cell_segment", "hop.csv", "more")
        write(*arguments)

    monkeypatch.setattr(files, "write_json", overtaken)
    with pytest.raises(InputError, match="is taken"):
        teach(main, "cell_segment", "spin.csv", "more")
    assert owtal_jax.Localizer.load("more").classes[-1] == "hop"
    assert not [*pathlib.Path().glob(".*"), *pathlib.Path("more").glob(".*")]


KILLED = """
import os, signal
from owtal_jax.core.storage import files, folders
copy = files.copy_tree
def die(*_): os.kill(os.getpid(), signal.SIGKILL)
files.copy_tree = lambda *paths: die(copy(*paths))
with folders.writing("more") as folder:
    (folder / "lessons-0123456789ab.safetensors").write_text("half")
    os.path.exists("more") or die()
"""


@pytest.mark.parametrize("exists", [False, True])
def test_a_killed_teacher_does_not_block_its_retry(main, exists):
    put("spin.csv", EXAMPLE)
    if exists:
        os.mkdir("more")
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    assert os.path.exists("more") == exists
    teach(main, "cell_segment", "spin.csv", "more")
    assert owtal_jax.Localizer.load("more").classes[-1] == "spin"
    assert not os.path.exists("more/lessons-0123456789ab.safetensors")


def test_a_failed_export_leaves_the_earlier_one(main, monkeypatch):
    main("owtal_jax.export", "--model=cell_segment", "--output=exported")
    before = contents()
    monkeypatch.setattr("jax.export.export", lambda *_, **__: sys.exit())
    with pytest.raises(SystemExit):
        main("owtal_jax.export", "--model=cell_segment", "--output=exported")
    assert contents() == before


def film(path, action):
    return videos.write_video(pathlib.Path(path), videos.scene([(action, 0, 1)]), 1)


@pytest.fixture
def extract(main, tmp_path):
    videos.tiny_encoder(encoder := tmp_path / "encoder")
    return lambda day: main("owtal_jax.extract", day, "--output=fx", f"--extractor={encoder}")


def test_extract_keeps_the_features_of_another_video_of_the_same_name(extract):
    film("day1/GOPR0001.mp4", "climb")
    film("day2/GOPR0001.mp4", "slide")
    extract("day1")
    before = contents("fx")
    with pytest.raises(InputError, match=r"GOPR0001\.npz holds features of another file"):
        extract("day2")
    assert "1 were already there" in extract("day1")
    assert contents("fx") == before
    shutil.copytree("day1", "copy", copy_function=shutil.copy)
    extract("copy")
    assert list(contents("fx")) == list(before)


def test_extract_follows_a_changed_video_and_keeps_its_earlier_features(extract):
    film("card/GOPR0001.mp4", "climb")
    extract("card")
    (first,) = contents("fx").values()
    film("card/GOPR0001.mp4", "slide")
    assert "Extracted 1" in extract("card")
    assert pathlib.Path("fx/GOPR0001.npz").read_bytes() != first
    assert first in contents("fx/.replaced").values()
    assert "1 were already there" in extract("card")


def test_extract_keeps_features_that_do_not_name_their_video(main, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED.parent / "video1", "sample"))
    film("day2/v0.mp4", "slide")
    before = contents()
    with pytest.raises(InputError, match="another file"):
        main("owtal_jax.extract", "day2", "--output=features")
    assert contents() == before


def test_a_clip_does_not_replace_another_videos(tmp_path):
    first, second = (
        [VideoSpans("a", [Span(0, 0.5, "run", 1)], media=film(tmp_path / action / "a.mp4", action))]
        for action in ("climb", "slide")
    )
    clips.write(tmp_path / "clips", first)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="would replace"):
        clips.write(tmp_path / "clips", second)
    assert contents(tmp_path) == before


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
