"""Features as other programs save them: pickled, as text, in pairs, with crops, or turned."""

import collections
import os
import pickle

import numpy as np
import pytest

from owtal_jax.core.annotations.records import Video
from owtal_jax.core.config.options import DataOptions
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.clips import Inputs, one_clip
from owtal_jax.core.features.corpus import open_corpora
from owtal_jax.core.features.formats import NothingToReadError
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.features.spec import FeatureSpec
from tests import torch_files
from tests.core.features.test_feature_sources import save

ROWS = np.array([[0.5, -1, 2], [1.5, 4, 5], [2.25, 7, 8], [3, 10, 1e-3]], np.float32)
VIDEOS = {
    name: np.random.default_rng(rows).random((rows, 6), np.float32)
    for name, rows in {"a": 4, "b": 10, "c": 6, "d": 1, "e": 13}.items()
}
SPEC = FeatureSpec((6,), stride_s=0.5)


def dump(saved, path):
    path.write_bytes(pickle.dumps(saved))
    return path


def corpus(folder, ids=tuple(VIDEOS), records=(), **options):
    data = DataOptions(features=(str(folder),), **options)
    return open_corpora(data, list(ids), [], None, use_shards=False, records=records)[0]


def assert_read_in_training_and_prediction(folder):
    trained, readers = corpus(folder), Inputs([str(folder)]).readers(SPEC)
    for at, (video, rows) in enumerate(VIDEOS.items()):
        np.testing.assert_allclose(trained.read(at), rows, atol=1e-5)
        np.testing.assert_allclose(readers[video]().rows, rows, atol=1e-5)


def test_pickled_files(tmp_path, caplog):
    torch_files.save(ROWS, tmp_path / "a.pt")
    torch_files.save({"rgb": ROWS[:, :2], "flow": ROWS[:, 2:]}, tmp_path / "b.pth", zipped=False)
    dump({"feats": ROWS, "fps": 25}, tmp_path / "c.pkl")
    dump(list(ROWS), tmp_path / "d.pkl")
    dump(ROWS.tolist(), tmp_path / "e.PICKLE")
    source = FeatureSource([tmp_path])
    assert source.ids == tuple("abcde") and source.find("a.pt") == "a"
    for video in source.ids:
        np.testing.assert_array_equal(source.read(video), ROWS)
    assert source.stream_widths("b") == (2, 1) and "and not fps" in caplog.text


def test_one_pickle_of_all_videos(tmp_path):
    path = dump(collections.defaultdict(list, VIDEOS), tmp_path / "all.pkl")
    assert_read_in_training_and_prediction(path)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (os.getcwd, "nothing was run"),
        ({"x": ROWS, "times": ROWS[0]}, r"holds \[x, times\]"),
        ([ROWS[0], ROWS[1, :2]], "nor a list of equal rows"),
        ("text", "holds a str"),
        ([np.zeros(10**5)] * 10**5, "the limits are"),
    ],
)
def test_bad_pickles(tmp_path, saved, message):
    with pytest.raises(InputError, match=message):
        FeatureSource([dump(saved, tmp_path / "a.pkl")]).read("a")


@pytest.mark.parametrize(
    ("heading", "line", "ignored"),
    [
        ("", "{a},{b},{c}", None),
        ("", "{a} {b} {c}", None),
        ("0,1,2\n", "{a},{b},{c},", None),
        (",0,1,2\n", "{n},{a},{b},{c}", "column 1"),
        ("", "{n}.5,{a},{b},{c}", "column 1"),
        ("", "{n}.000e+00 1{n}00 {a} {b} {c}", "column 1, column 2"),
        ("Day one,,,\n", "{n}.5,{a},{b},{c}", "Day one"),
        ("0,1,2,3\n", "0.{n},{a},{b},{c}", "0"),
        ("", "{n}\t{a}\t{b}\t{c}", "column 1"),
        ("\ufeffTime (s);x;y;z;label\r\n", "{n};{a};{b};{c};1\r", "Time (s), label"),
        ('"x","y","z"\n', '"{n}",{a},{b},{c}', "column 1"),
        (
            "scorer,s,s,s\nbodyparts,ear,ear,ear\ncoords,x,y,likelihood\n",
            "{n},{a},{b},{c}",
            "scorer bodyparts coords",
        ),
        ("sep=,\n", "{a},{b},{c}\n  ", None),
        ("frame,x,y,z\n,m,m,m\n", "{n},{a},{b},{c}", "frame"),
        ("who,x,y,z\n", "ann,{a},{b},{c}", "who"),
    ],
)
def test_csv(tmp_path, caplog, heading, line, ignored):
    body = "\n".join(line.format(n=n, a=a, b=b, c=c) for n, (a, b, c) in enumerate(ROWS.tolist()))
    (tmp_path / "a.csv").write_text(heading + (body.replace(".", ",") if ";" in line else body))
    np.testing.assert_array_equal(FeatureSource([tmp_path]).read("a"), ROWS)
    assert f"like it: {ignored}." in caplog.text if ignored else not caplog.text


def test_a_first_column_that_rises_is_left_out_or_named(tmp_path, caplog):
    rows = VIDEOS["e"]
    for name, times in {"even": np.arange(13) / 30, "uneven": np.arange(13) ** 2}.items():
        np.savetxt(tmp_path / f"{name}.csv", np.c_[times.round(2), rows], delimiter=",")
    np.testing.assert_array_equal(FeatureSource([tmp_path / "even.csv"]).read("even"), rows)
    assert FeatureSource([tmp_path / "uneven.csv"]).read("uneven").shape == (13, 7)
    assert "like it: column 1." in caplog.messages[0] and "unevenly" in caplog.messages[1]


def test_short_files_are_read_as_the_longest_of_their_folder_is(tmp_path):
    timed = np.c_[(np.arange(13) / 30).round(2), VIDEOS["e"]]
    for count in (1, 2, 6, 13):
        np.savetxt(tmp_path / f"v{count}.csv", timed[:count], delimiter=",")
    for count in (1, 2, 6, 13):
        found = FeatureSource([tmp_path]).read(f"v{count}")
        np.testing.assert_array_equal(found, VIDEOS["e"][:count])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.5,2\n3,\n", "line 2, column 2"),
        ("1.5,2\n\n3,4,5\n", "line 3: 3 cells"),
        ("1.5,2\n,\n3,4\n", "line 2, column 1"),
        ("x,y\nNA,NA\n3,4\n", "line 2, column 1"),
        ("x,y\n1,nan\n", "NaN"),
        ("x,y\n", "no rows"),
    ],
)
def test_bad_csv(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        FeatureSource([tmp_path]).read("a")


def test_other_files_do_not_become_videos(tmp_path, caplog):
    (tmp_path / "labels.csv").write_text("video,start,end,label\n1,2,3,4\n")
    with pytest.raises(NothingToReadError, match=r"only labels\.csv"):
        FeatureSource([tmp_path])
    dump(ROWS, save(tmp_path, a=ROWS, water_flow=ROWS) / "model.pkl")
    assert FeatureSource([tmp_path]).ids == ("a", "water_flow")
    assert "labels.csv, model.pkl" in caplog.text


@pytest.mark.parametrize("axis", [0, 1])
def test_ten_crops_are_averaged(tmp_path, caplog, axis):
    crops = {v: np.stack([x + n - 4.5 for n in range(10)], axis) for v, x in VIDEOS.items()}
    assert_read_in_training_and_prediction(save(tmp_path, **crops))
    assert len(caplog.messages) == 1 and "ten crops" in caplog.text
    np.testing.assert_allclose(one_clip(crops["a"], SPEC, None, None).rows, VIDEOS["a"], atol=1e-5)
    with pytest.raises(InputError, match="cannot be told apart"):
        one_clip(tmp_path / "b.npy", SPEC, None, None)


@pytest.mark.parametrize("turned", ["abcde", "a"])
def test_channels_first_is_turned(tmp_path, caplog, turned):
    stored = {v: rows.T if v in turned else rows for v, rows in VIDEOS.items()}
    if turned == "a":
        with pytest.raises(InputError, match=r"c\.npy.*stored both ways"):
            corpus(save(tmp_path, **stored))
        np.testing.assert_array_equal(corpus(tmp_path, "abd").read(0), VIDEOS["a"])
    else:
        assert_read_in_training_and_prediction(save(tmp_path, **stored))
    assert len(caplog.messages) == 1 and "(channels, rows)" in caplog.text
    np.testing.assert_array_equal(one_clip(stored["a"], SPEC, None, None).rows, VIDEOS["a"])


def test_what_may_be_other_features_is_not_turned(tmp_path):
    save(tmp_path, a=np.ones((6, 3)), b=np.ones((6, 4)), c=np.ones((9, 4)))
    with pytest.raises(InputError, match=r"If some are \(channels, rows\)"):
        corpus(tmp_path, "ab")
    with pytest.raises(InputError, match="the model expects rows of 6"):
        Inputs([str(tmp_path)]).readers(SPEC)["b"]()


def test_arrays_of_one_shape_are_judged_by_durations_and_usual_widths(tmp_path, caplog):
    save(tmp_path, a=np.ones((512, 20)), b=np.zeros((512, 20)))
    with pytest.raises(InputError, match="the durations fit 20 rows"):
        corpus(tmp_path, "ab", [Video("a", (), duration_s=10)], stride_s=0.5)
    corpus(tmp_path, "ab", [Video("a", (), duration_s=256)], stride_s=0.5)
    assert not caplog.text
    corpus(tmp_path, "ab")
    assert "If those are channels" in caplog.text


@pytest.mark.parametrize(
    "write", [lambda v, p: np.save(p, v), lambda v, p: dump(v, p.with_suffix(".pkl"))]
)
def test_the_files_of_video_features(tmp_path, caplog, write):
    for video, rows in VIDEOS.items():
        parts = {"rgb": rows[:, :4], "flow": rows[:, 4:], "fps": np.array(25.0)}
        for key, value in (parts | {"timestamps_ms": 2560 + 640.0 * np.arange(len(rows))}).items():
            write(value, tmp_path / f"{video}_{key}")
    write(ROWS, tmp_path / "lone_rgb")
    assert (corpus(tmp_path).spec.source_widths, corpus(tmp_path).spec.stride_s) == ((4, 2), 0.64)
    assert len(caplog.messages) == 1 and "one stream: lone_rgb" in caplog.text
    assert_read_in_training_and_prediction(tmp_path)
    assert Inputs([str(tmp_path)]).readers(SPEC)["b"]().timebase.duration_s == 6.4
    assert corpus(tmp_path, stride_s=1.0).spec.stride_s == 1 and "a (0.64 s)" in caplog.text
    before = (source := FeatureSource([tmp_path])).stamp("a")
    write(ROWS, tmp_path / "a_flow")
    assert source.stamp("a") != before
    pair = [next(tmp_path.glob(f"b_{key}.*")) for key in ("rgb", "flow")]
    np.testing.assert_array_equal(one_clip(pair, SPEC, None, None).rows, VIDEOS["b"])


def test_one_stream_keeps_the_ids_that_it_had(tmp_path):
    assert FeatureSource([save(tmp_path, a_rgb=ROWS, b_rgb=ROWS)]).ids == ("a_rgb", "b_rgb")
    for video in "ab":
        save(tmp_path, **{f"{video}_fps": 25, f"{video}_timestamps_ms": np.arange(4)})
    source = FeatureSource([tmp_path])
    assert source.ids == ("a", "b") and source.find("a_rgb") == source.find("a.mp4") == "a"


@pytest.mark.parametrize("scale", [None, 1.0])
def test_another_scale_draws_a_warning(tmp_path, caplog, scale):
    fitted = corpus(save(tmp_path, **VIDEOS)).fit_spec(FeatureSpec((4, 2), stride_s=1), scale)
    spec = FeatureSpec.restore(fitted.description(), fitted.arrays())
    one_clip(2 * VIDEOS["b"], spec, None, None)
    assert not caplog.text
    one_clip(VIDEOS["b"] / 20, spec, None, None)
    one_clip(VIDEOS["b"] * [1, 1, 1, 1, 255, 255], spec, None, None)
    assert "stream 1" in caplog.messages[0] and "stream 2" in caplog.messages[1]


@pytest.mark.parametrize(
    "text",
    [
        "# a b\n0.5 1.5\n2.5 3.5",
        "name;frameTime;a;b\n'unknown';0.00;0.5;1.5\n'unknown';0.01;2.5;3.5",
        "seconds_elapsed,timestamp_ns,a,b,activity\n0.0,7,0.5,1.5,1\n0.1,8,2.5,3.5,2",
    ],
)
def test_only_channels_are_read_from_other_programs_tables(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert FeatureSource([tmp_path]).read("a").tolist() == [[0.5, 1.5], [2.5, 3.5]]
