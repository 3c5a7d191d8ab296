"""Cross-validation of three people's videos, of whom only one ever does `rare`."""

import csv
import json
import statistics

import numpy as np
import pytest
from etils import epath

import owtal_jax
from owtal_jax import InputError
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.config import own_code, registry
from owtal_jax.core.config.settings import flatten
from owtal_jax.core.experiments.jobs import PlannedRun
from owtal_jax.core.experiments.layout import metric
from owtal_jax.core.experiments.summary import Score, write_summary
from owtal_jax.core.features import folds
from owtal_jax.core.features.synthetic import World
from owtal_jax.localization.config import Settings
from owtal_jax.localization.data import load_dataset
from tests.helpers import as_flags, command, kill_when, recipe

pytestmark = pytest.mark.usefixtures("quick_compilation")

PEOPLE = ("ann", "bo", "cy")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, world = tmp_path_factory.mktemp("sweep"), World(["a", "b", "rare"])
    (folder / "features").mkdir()
    lines = ["video,start,end,label,person,subset"]
    for person in PEOPLE:
        for index, actions in enumerate([["a"], ["b"], ["a"], ["rare" if person == "cy" else "b"]]):
            rows, (segment,) = world.video(actions)
            np.save(folder / f"features/{person}{index}", rows[:32])
            subset = "test" if person == "ann" else "train"
            marks = f"{segment.start_s},{segment.end_s},{segment.label}"
            lines.append(f"{person}{index},{marks},{person},{subset}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


def tiny(data):
    return {
        "data.features": data / "features",
        "data.annotations": data / "labels.csv",
        "data.stride_s": 0.5,
        "data.group_by": "person",
        "runtime.shard_dir": data / "shards",
        "method": "softmax",
        "train.steps": 6,
        "train.batch_size": 4,
        "train.checkpoint_every": 2,
        "co2net.attention_width": 4,
        "co2net.fused_width": 8,
    }


def test_folds_hold_whole_groups_and_every_video_once():
    sizes = {"a": 5, "b": 3, "c": 2, "d": 2}
    videos = [
        Video(f"{group}{n}", group=group) for group, size in sizes.items() for n in range(size)
    ]
    dealt = folds.deal(videos, "2").values()
    assert sorted(v for fold in dealt for v in fold) == sorted(video.id for video in videos)
    assert sorted(len({video[0] for video in fold}) for fold in dealt) == [2, 2]
    with pytest.raises(InputError, match="5 folds need as many checked groups"):
        folds.deal(videos, "5")


def test_a_partly_checked_video_is_in_no_test_fold():
    videos = [Video(name, is_partial=name == "b") for name in "abc"]
    assert sorted(map(sorted, folds.deal(videos, "2").values())) == [["a"], ["c"]]


def test_folds_of_videos_are_stratified():
    videos = [Video(f"v{n}", labels=("ab"[n % 2],)) for n in range(6)]
    for fold in folds.deal(videos, "3").values():
        assert sorted(int(video[1]) % 2 for video in fold) == [0, 1]


def test_a_fold_learns_nothing_from_its_test_group(data):
    chosen = {"data.folds": "groups", "data.fold": 2, "calibration.held_out": 0}
    dataset = load_dataset(Settings.of(recipe("custom", tiny(data) | chosen)), use_shards=False)
    assert {video.group for video in dataset.test.videos} == {"bo"}
    assert {video.group for video in dataset.train.videos} == {"ann", "cy"}
    rows = np.concatenate([np.load(file) for file in data.glob("features/[ac]*")]).astype(float)
    np.testing.assert_allclose(dataset.test.corpus.spec.offset[:64], rows.mean(axis=0), atol=1e-5)


@pytest.mark.slow
def test_a_killed_sweep_resumes_and_pools_its_folds(data):
    out = data / "out"
    flags = ["--config=custom", *as_flags(tiny(data)), "--folds=groups", f"--output={out}"]
    flags += ["--vary=decoding.threshold=0.1,rare=0.9", "--parallel=2"]
    first, second = (out / f"decoding.threshold={value}" for value in ("0.1", "rare=0.9"))
    kill_when(first / "fold-ann-seed0/checkpoints/4", "owtal_jax.sweep", *flags)
    printed, messages = command("owtal_jax.sweep", *flags)
    assert "Resuming from step" in messages and "Writing shards" not in messages
    assert len(list(data.glob("shards/*/tfds-*"))) == 1
    assert not (second / "fold-cy-seed0/checkpoints/4").exists()  # It took the first's weights.
    assert "Fold cy had no training video of rare" in printed

    pooled = json.loads((out / "predictions.json").read_text())
    for person in PEOPLE:
        own = json.loads((first / f"fold-{person}-seed0/predictions.json").read_text())["results"]
        assert own == {v: found for v, found in pooled["results"].items() if v.startswith(person)}
    metrics = owtal_jax.evaluate(out / "predictions.json", data / "labels.csv")
    assert metrics == json.loads((out / "metrics.json").read_text())
    assert metrics["videos"] == 12 and metrics["per_class"]["rare"]["avg"] == 0
    assert "unknown_AP" not in metrics

    rows = [r for r in csv.DictReader((out / "summary.csv").open()) if r["setting"] == first.name]
    scores = {row["fold"] or row["kind"]: float(row["mAP"]) for row in rows}
    alone = owtal_jax.evaluate(first / "fold-bo-seed0/predictions.json", data / "labels.csv")
    assert scores["bo"] == alone["mAP"]["avg"] and scores["pooled"] == metrics["mAP"]["avg"]
    assert scores["mean"] == pytest.approx(statistics.mean(scores[p] for p in PEOPLE))
    assert scores["deviation"] == pytest.approx(statistics.stdev(scores[p] for p in PEOPLE))
    page = (out / "report.html").read_text()
    assert "Each fold" in page and "Encoder:" in page and "<dt>train.batch_size" in page
    assert "have one training video" in page
    assert "decoding.threshold=0.1 &" in " ".join((out / "summary.tex").read_text().split())


def test_a_sweep_leaves_a_users_summary_alone(data, tmp_path, monkeypatch):
    from owtal_jax import sweep

    (tmp_path / "summary.csv").write_text("mine")
    flags = ["--config=custom", *as_flags(tiny(data)), "--folds=2", f"--output={tmp_path}"]
    monkeypatch.setattr("sys.argv", ["sweep", *flags])
    with pytest.raises(InputError, match=r"would replace its summary\.csv"):
        sweep.main()
    assert [path.name for path in tmp_path.iterdir()] == ["summary.csv"]


def test_a_run_is_not_finished_once_its_backbone_is_edited(tmp_path):
    source = "WIDTH = 8\ndef layer(): return WIDTH\nclass Net:\n    size = layer()\n"

    def planned(text):
        (file := tmp_path / "net.py").write_text(text)
        registry._from_file.cache_clear()  # As in a new process.
        config = recipe("demo", {"backbone": f"{file}:Net"})
        return PlannedRun("default", 0, config, epath.Path(tmp_path), None)

    config = planned(source).config
    record = {"format_version": 2, "finished": True, "config": flatten(config)}
    record["identity"] = own_code.checksums(config)
    (tmp_path / "config.json").write_text(json.dumps(record))
    (tmp_path / "metrics.json").write_text("{}")
    assert planned(f"# A remark.\n{source}class Other: pass\n").is_finished()
    assert not planned(source.replace("8", "16")).is_finished()


def test_a_summary_is_replaced_unless_it_was_edited(tmp_path):
    def write(value):
        scores = [Score("run", "default", "", 0, {"mAP": value})]
        write_summary(epath.Path(tmp_path), scores, {"mAP": metric("mAP")}, "data", [])

    write(10.0)
    write(20.0)
    table = tmp_path / "summary.tex"
    assert "20.0" in table.read_text()
    table.write_text("my caption")
    with pytest.raises(InputError, match=r"would overwrite .*summary\.tex"):
        write(30.0)
    assert table.read_text() == "my caption"
