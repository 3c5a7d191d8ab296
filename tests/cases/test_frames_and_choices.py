"""Frames are each video's own, and no reader drops or splits labels in silence."""

import json
import pathlib

import numpy as np
import pytest

import grounding_jax
import owtal_jax
from grounding_jax.grounding import predictions_file
from grounding_jax.grounding.types import Answer
from owtal_jax.app.session import Session
from owtal_jax.core.annotations import LabelOptions, read_queries, read_videos, select, stored
from owtal_jax.core.annotations.ids import IdIndex
from owtal_jax.core.annotations.records import Segment
from owtal_jax.core.config.options import DataOptions
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.errors import InputError
from owtal_jax.core.features import frames
from owtal_jax.core.features.formats import video_files
from owtal_jax.core.features.splits import read_train_and_test
from owtal_jax.localization.few_shot import examples
from tests.videos import scene, tiny_encoder, write_video

RELEASED = pathlib.Path(__file__).parents[1] / "released/format1"


@pytest.fixture
def cases(reference):
    return reference / "cases/second"


def marks(path, columns=None, **options):
    found = read_videos([path], options=LabelOptions.parse(columns, **options))
    return {video.id: video.segments for video in found}


def saved(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def labelled(cases, **settings):
    paths = {"features": (str(cases / "rates/videos"),), "test_subsets": ()}
    data = DataOptions(annotations=(str(cases / "rates/labels"),), **paths, **settings)
    return read_train_and_test(data, read_videos, 0)


def test_rates(cases):
    videos = labelled(cases).train
    assert [[(s.start_s, s.end_s) for s in v.segments] for v in videos] == [[(4, 5)]] * 5
    with pytest.raises(InputError, match=r"data\.fps is 30, but video 'clip_\d' has 25 frames"):
        labelled(cases, fps=30)
    assert len({video.segments for video in labelled(cases, columns="unit=30fps").train}) == 2


def test_teaching_counts_the_videos_frames(cases):
    inputs = {path.stem: path for path in (cases / "rates/videos").iterdir()}
    videos = examples.read(cases / "rates/labels", inputs, None, LabelOptions())
    assert {(s.start_s, s.end_s) for video in videos for s in video.segments} == {(4, 5)}


def test_evaluate_takes_frames_from_the_videos_or_the_run(cases, tmp_path):
    run, labels = labelled(cases), cases / "rates/labels"
    hit = {"segment": [4, 5], "label": run.train[0].labels[0], "score": 1}
    results = {"results": {video.id: [hit] for video in run.train}}
    found = saved(tmp_path, "found.json", json.dumps(results))
    with pytest.raises(InputError, match=r"not at hand.*--videos"):
        owtal_jax.evaluate(found, labels)
    metrics = owtal_jax.evaluate(found, labels, tiou=[0.99], videos=cases / "rates/videos")
    assert metrics["mAP"]["avg"] == 100
    options = stored.restore(json.loads(json.dumps(run.reading)), "", (), None, None, None)
    assert read_videos([labels], options=options) == run.train


def test_a_variable_rate_and_the_mapping_travel_with_the_predictions(tmp_path):
    times = np.cumsum([0, *np.random.default_rng(0).uniform(0.02, 0.2, 99)])
    labels, columns = saved(tmp_path, "q.txt", "a 10 60##he runs"), "unit=frames"
    rename = saved(tmp_path, "r.csv", "from,to\nhe runs,he jogs")
    frames_of = frames.finder(str, lambda _: times)
    options = LabelOptions.parse(columns, frames_of=frames_of, rename=rename)
    (query,) = read_queries([labels], options=options)
    assert (query.text, query.moments[0]) == ("he jogs", pytest.approx(times[[10, 60]], abs=1e-6))
    answers = {0: Answer(np.array([[*query.moments[0], 1.0]]), None, 15.0)}
    found, reading = tmp_path / "found.jsonl", stored.store(columns, options)
    predictions_file.write_predictions(found, [query], answers, reading=reading)
    rename.unlink()
    assert grounding_jax.evaluate(found, labels)["R@1"]["0.7"] == 100


def test_a_label_for_each_frame_must_fit_the_video(cases):
    path, frames_of = cases / "deepethogram_imported", lambda _: np.arange(1001) / 25
    with pytest.raises(InputError, match="labels 80 frames, but video 'clip_0' has 1,000"):
        marks(path, frames_of=frames_of)
    assert marks(path, "unit=2fps", frames_of=frames_of) == marks(cases / "truth.csv")


def test_label_studio_timeline(cases):
    path = cases / "label_studio_timeline.json"
    assert marks(path, frames_of=lambda _: np.arange(961) / 24) == marks(cases / "truth.csv")
    with pytest.raises(InputError, match=r"no frame rate.*data\.fps"):
        marks(path)


def test_elan_one_remark(cases):
    wanted = {Segment(4, 9.5, "groom"), Segment(12, 14, "groom"), Segment(20, 24, "rear")}
    assert {*marks(cases / "elan_one_remark.eaf")["clip_0"]} == wanted | {Segment(30, 33, "unsure")}


def test_cvat_attribute(cases):
    with pytest.raises(InputError, match="label=action"):
        marks(cases / "cvat_attribute", fps=2)
    assert marks(cases / "cvat_attribute", "label=action", fps=2) == marks(cases / "truth.csv")


def test_cvat_job(cases):
    (video,) = read_videos([cases / "cvat_job"], options=LabelOptions(fps=2))
    assert video.is_partial and video.segments == (Segment(20, 24, "rear"),)


def test_deepethogram_imported(cases):
    assert marks(cases / "deepethogram_imported", fps=2) == marks(cases / "truth.csv")


def test_youcook2_and_coin(cases):
    truth = marks(cases / "truth.csv")
    assert marks(cases / "coin.json") == truth
    assert [(q.video, q.text, *q.moments) for q in read_queries([cases / "youcook2.json"])] == [
        (video, f"the animal does {s.label}", (s.start_s, s.end_s))
        for video, own in truth.items()
        for s in own
    ]
    with pytest.raises(InputError, match="for grounding_jax"):
        marks(cases / "youcook2.json")


def test_rolling(cases, tmp_path):
    assert [(q.text, *q.moments) for q in read_queries([cases / "rolling"])] == [
        ("chop the onion", (0.5, 3)),
        ("heat the pan", (3, 6)),
    ]
    texts = ["one", "one\ntwo", "two\nthree"]
    cues = (f"{n}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{x}\n\n" for n, x in enumerate(texts))
    with pytest.raises(InputError, match="rolling captions"):
        read_queries([saved(tmp_path, "a.srt", "".join(cues))])


def test_classes_that_differ_in_case_are_merged_or_kept_by_the_user(tmp_path):
    labels = saved(tmp_path, "l.csv", "video,start,end,label\na,1,2,Run\nb,3,4,run\nc,5,6,blur")
    with pytest.raises(InputError, match=r"Run and run.*data\.rename"):
        marks(labels)

    def classes(rows):
        options = LabelOptions(rename=saved(tmp_path, "r.csv", f"from,to\n{rows}"))
        found = read_videos([labels], options=options)
        assert all(v.labels == tuple(s.label for s in v.segments) for v in found)
        return [video.labels for video in found]

    assert classes("Run,run\nblur,") == [("run",), ("run",), ()]
    assert classes("Run,Run\nrun,run") == [("Run",), ("run",), ("blur",)]
    for rows, message in (("Run,a\nRun,b", "both 'a' and 'b'"), ("Run,run\nrun,a", "final name")):
        with pytest.raises(InputError, match=message):
            classes(rows)


def test_the_test_file_may_not_spell_a_class_otherwise(tmp_path):
    train, test = (
        saved(tmp_path, f"{n}.csv", f"video,label\nv{n},{x}") for n, x in enumerate("Aa")
    )
    paths = {"annotations": (str(train),), "test_annotations": (str(test),)}
    data = DataOptions(features=(str(RELEASED / "features"),), **paths)
    with pytest.raises(InputError, match="A and a"):
        read_train_and_test(data, read_videos, 0)


def test_teaching_a_known_class_in_another_case_is_refused():
    localizer = owtal_jax.Localizer.load(RELEASED / "cell")
    with pytest.raises(InputError, match="is nearly the model's"):
        localizer.teach([("v0", 1, 3, localizer.classes[0].swapcase())], RELEASED / "features")


@pytest.mark.parametrize(
    ("one", "other", "is_refused"),
    [
        ("run", "run.", True),
        ("run", "\uff52\uff55\uff4e", True),
        ("sit down", "sit_down", True),
        ("1.5", "15", False),
        ("turn+", "turn-", False),
        ("कि", "का", False),
        ("?", "!", False),
    ],
)
def test_classes_that_differ_only_in_how_they_are_typed(tmp_path, one, other, is_refused):
    labels = saved(tmp_path, "l.csv", f"video,label\na,{one}\nb,{other}")
    if is_refused:
        with pytest.raises(InputError, match=r"width or punctuation.*data\.rename"):
            read_videos([labels])
    else:
        assert [video.labels for video in read_videos([labels])] == [(one,), (other,)]


def test_a_slip_in_a_subset_does_not_cost_its_video(tmp_path):
    videos = read_videos([saved(tmp_path, "l.csv", "video,label,subset\na,x,train\nb,x,Training.")])
    with pytest.raises(InputError, match=r"'b' is in the subset 'training\.'.*data\.train_subsets"):
        select(videos, ["train"], "data.train_subsets")
    assert select(videos, ["train", "training."], "") == videos


def test_teaching_names_the_videos_that_a_bare_name_could_be():
    localizer = owtal_jax.Localizer.load(RELEASED / "cell")
    rows = next((RELEASED / "features").iterdir())
    with pytest.raises(InputError, match="'clip' could be day1/clip, day2/clip"):
        localizer.teach([("clip", 1, 3, "new")], {"day1/clip": rows, "day2/clip": rows})


@pytest.mark.parametrize("tool", ["boris", "elan", "label_studio"])
def test_a_tools_videos_of_one_name_keep_their_folders(tmp_path, tool):
    paths = dict(enumerate(["day1/clip.mp4", "day2/clip.mp4", "day2/other.mp4"], 1))
    if tool == "boris":
        rows = (f"o{n},run,{n},9,C:/lab/{path}" for n, path in paths.items())
        header = "Observation id,Behavior,Start (s),Stop (s),Media file name"
        labels = saved(tmp_path, "l.csv", "\n".join([header, *rows]))
    elif tool == "elan":
        labels = tmp_path
        for n, path in paths.items():
            text = f"""<ANNOTATION_DOCUMENT>
                <HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///lab/{path}"/></HEADER>
                <TIME_ORDER><TIME_SLOT TIME_SLOT_ID="a" TIME_VALUE="{n}000"/>
                <TIME_SLOT TIME_SLOT_ID="b" TIME_VALUE="9000"/></TIME_ORDER>
                <TIER TIER_ID="run"><ANNOTATION>
                <ALIGNABLE_ANNOTATION TIME_SLOT_REF1="a" TIME_SLOT_REF2="b"/>
                </ANNOTATION></TIER></ANNOTATION_DOCUMENT>"""
            saved(tmp_path, f"{n}.eaf", text)
    else:
        tasks = [
            {
                "data": {"video": f"s3://lab/{path}"},
                "annotations": [{"result": [{"value": {"start": n, "end": 9, "labels": ["run"]}}]}],
            }
            for n, path in paths.items()
        ]
        labels = saved(tmp_path, "l.json", json.dumps(tasks))
    files = {path[:-4]: tmp_path / "videos" / path for path in paths.values()}
    found = {IdIndex(files, files).find(video): own for video, own in marks(labels).items()}
    assert found == {path[:-4]: (Segment(n, 9, "run"),) for n, path in paths.items()}


def test_extracted_features_and_the_review_page_count_the_videos_frames(tmp_path):
    wanted = {
        tmp_path / f"features/{name}.npz": write_video(
            tmp_path / f"videos/{name}.mp4", scene([]), 1, fps=fps
        )
        for name, fps in (("a", 10), ("b", 20))
    }
    (tmp_path / "features").mkdir()
    extractor = Extractor.of(str(tiny_encoder(tmp_path / "encoder")), 0.5)
    dict(video_files.extract_missing(wanted, extractor))
    labels = saved(tmp_path, "l.csv", "video,start_frame,end_frame,label\na,2,8,x\nb,4,16,x")
    paths = {"features": (str(tmp_path / "features"),), "annotations": (str(labels),)}
    found = read_train_and_test(DataOptions(**paths, test_subsets=()), read_videos, 0).train
    assert [video.segments for video in found] == [(Segment(0.2, 0.8, "x"),)] * 2
    with pytest.raises(InputError, match="'b' has 20 frames a second"):
        read_train_and_test(DataOptions(**paths, fps=10), read_videos, 0)

    with pytest.raises(InputError, match=r"cannot be edited here.*times in seconds"):
        Session(tmp_path / "videos", str(labels), None, {})
    labels.write_text(
        "video,start,end,label\na,00:00:00:02,00:00:00:08,x\nb,00:00:00:04,00:00:00:16,x"
    )
    page = Session(tmp_path / "videos", str(labels), None, {}).labels
    shown = [(m.start, m.end) for own in page.current().videos.values() for m in own.marks]
    assert shown == [(0.2, 0.8)] * 2


def test_frames_of_a_bare_name_that_fits_two_videos(tmp_path):
    for day in ("day1", "day2"):
        write_video(tmp_path / f"videos/{day}/clip.mp4", scene([]), 0.5)
    labels = saved(tmp_path, "l.csv", "video,start_frame,end_frame,label\nclip,1,3,x")
    data = DataOptions(features=(str(tmp_path / "videos"),), annotations=(str(labels),))
    with pytest.raises(InputError, match="'clip' could be day1/clip, day2/clip"):
        read_train_and_test(data, read_videos, 0)
    with pytest.raises(InputError, match="'clip' could be day1/clip, day2/clip"):
        marks(labels, frames_of=frames.under(tmp_path / "videos"))
