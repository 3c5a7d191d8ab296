import subprocess
import sys

import h5py
import numpy as np
import pytest

from owtal_jax.core.annotations import read_videos
from owtal_jax.core.errors import EmptyVideoError, InputError
from owtal_jax.core.features.formats.arrays import as_lazy
from owtal_jax.core.features.sources import FeatureSource

ROWS = np.arange(12, dtype=np.float32).reshape(4, 3)


def save(folder, **videos):
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in videos.items():
        np.save(folder / f"{name}.npy", rows)
    return folder


@pytest.mark.parametrize("dtype", ["<f2", ">f2", ">f4", "<f8", "u1"])
@pytest.mark.parametrize("shape", [(4, 3), (4, 1, 1, 3), (1, 4, 3), (4, 3, 1, 1)])
def test_types_and_unit_axes(tmp_path, dtype, shape):
    stored = np.asfortranarray(ROWS.reshape(shape).astype(dtype))
    expected = ROWS.astype(np.float16 if "f2" in dtype else np.float32)
    from_file = FeatureSource([save(tmp_path, a=stored) / "a.npy"]).read("a")
    for rows in (from_file, as_lazy(stored, "input").read("input")):
        np.testing.assert_array_equal(rows, expected, strict=True)
        assert rows.flags.c_contiguous


@pytest.mark.parametrize("shape", [(1, 5), (1, 1, 5), (1, 5, 1, 1)])
def test_one_row_stays_a_row(shape):
    assert as_lazy(np.ones(shape), "input").read("input").shape == (1, 5)


def test_folders_and_archives(tmp_path):
    save(tmp_path / "deep/er", a=ROWS, **{"._a": ROWS})
    save(tmp_path / "__MACOSX", a=ROWS)
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    np.savez(tmp_path / "b", anything=ROWS)
    np.savez_compressed(tmp_path / "c", times=np.arange(4), feats=ROWS)
    np.savez(tmp_path / "d", flow=ROWS[:, 2:], rgb=ROWS[:, :2])
    source = FeatureSource([tmp_path])
    assert source.ids == ("b", "c", "d", "deep/er/a")
    for video in source.ids:
        np.testing.assert_array_equal(source.read(video), ROWS)
    assert (source.stream_widths("c"), source.stream_widths("d")) == ((3,), (2, 1))
    np.savez(tmp_path / "e", x=ROWS, y=ROWS)
    with pytest.raises(InputError, match=r"e\.npz holds the arrays \[x, y\]"):
        FeatureSource([tmp_path]).read("e")
    with pytest.raises(InputError, match="both video 'b'"):
        FeatureSource([save(tmp_path, b=ROWS)])


@pytest.mark.parametrize(
    "names",
    [
        ("a", "b"),
        ("a/c3d_features", "b/c3d_features"),
        ("train/a/i3d", "test/b/i3d"),
        ("train/a", "test/b"),
        ("running/a", "jumping/b"),
    ],
)
def test_hdf5_layouts(tmp_path, names):
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file[names[0]], file[names[1]] = ROWS, -ROWS
    source = FeatureSource([tmp_path / "all.h5"])
    assert source.ids == ("a", "b")
    np.testing.assert_array_equal(source.read("a"), ROWS)
    source.close()
    h5py.File(tmp_path / "all.h5", "r+").close()  # Fails while a reader's handle is open.
    np.testing.assert_array_equal(source.read("b"), -ROWS)


def test_two_streams(tmp_path, caplog):
    rgb = save(tmp_path / "rgb", a=ROWS, b=ROWS, c=ROWS, lone=ROWS)
    flow = save(tmp_path / "flow", a=-ROWS[:3, :2], b=ROWS[:3], c=ROWS[:2])
    source = FeatureSource([rgb, flow])
    assert source.ids == ("a", "b", "c") and "one stream: lone" in caplog.text
    caplog.clear()
    np.testing.assert_array_equal(source.read("a"), np.hstack([ROWS[:3], -ROWS[:3, :2]]))
    source.read("b")
    assert len(caplog.messages) == 1 and "2 of 3 videos" in caplog.text
    assert source.stream_widths("a") == (3, 2)
    with pytest.raises(InputError, match="'c': the streams have 4 and 2 rows"):
        source.read("c")


def test_the_pickled_thumos_file(tmp_path):
    name = "Thumos14reduced-I3D-JOINTFeatures"
    folder = save(tmp_path / "features", **{name: np.fromiter([ROWS, -ROWS[:2]], object)})
    with pytest.raises(InputError, match=r"videoname\.npy"):
        FeatureSource([folder])
    names = save(tmp_path / "Thumos14reduced-Annotations", videoname=[b"z", b"a"])
    for path in (tmp_path, folder, folder / f"{name}.npy"):
        source = FeatureSource([path])
        assert source.ids == ("a", "z")
        np.testing.assert_array_equal(source.read("a"), -ROWS[:2])
        source.close()
        np.testing.assert_array_equal(source.read("z"), ROWS)
    before = source.stamp(["a"])
    save(names, videoname=[b"a", b"b", b"c"])
    assert source.stamp(["a"]) != before
    with pytest.raises(InputError, match="names 3 videos"):
        FeatureSource([folder])


def test_find(tmp_path):
    names = ["a", "v_a", "v_b", "c.mp4", "c.avi", "d", "v_v_e"]
    source = FeatureSource([save(tmp_path, **dict.fromkeys(names, ROWS))])
    expected = {"a": "a", "v_a.mp4": "v_a", "b": "v_b", "c": None, "c.avi": "c.avi"}
    expected |= {"clips\\v_d.MP4": "d", "x/d": "d", "v_e": "v_v_e", "f": None}
    assert {name: source.find(name) for name in expected} == expected


def test_the_stamp_follows_only_the_videos_asked_for(tmp_path):
    source = FeatureSource([save(tmp_path, a=ROWS, b=ROWS)])
    a, both = source.stamp(["a"]), source.stamp(["a", "b"])
    assert source.stamp(["b", "a"]) == both
    save(tmp_path, b=ROWS[:2])
    assert source.stamp(["a"]) == a and source.stamp(["a", "b"]) != both


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[0], [np.nan]], "NaN or infinite values, first in row 1"),
        ([[1e300]], "infinite"),
        (np.ones(3), "has shape"),
        (np.ones((2, 3, 4)), "has shape"),
        (np.ones((2, 0)), "has shape"),
        ([["x"]], "real numbers"),
        (ROWS.astype(object), "real numbers"),
        (np.ones((0, 3)), "no rows"),
    ],
)
def test_bad_arrays_name_the_file_and_video(tmp_path, rows, message):
    with pytest.raises(InputError, match=rf"a\.npy, video 'a'.*{message}") as caught:
        FeatureSource([save(tmp_path, a=rows)]).read("a")
    assert (caught.type is EmptyVideoError) == (message == "no rows")


@pytest.mark.parametrize("shape", [(1_000_001, 1), (1000, 1 << 40)])
def test_huge_headers_are_refused(tmp_path, shape):
    with open(tmp_path / "a.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", shape, "f4", chunks=(1, 1))
    for name in ("a.npy", "a.h5"):
        with pytest.raises(InputError, match="the limits are"):
            FeatureSource([tmp_path / name]).read("a")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5"])
def test_truncated_and_missing_files(tmp_path, name):
    np.savez(save(tmp_path, a=ROWS) / "a", ROWS)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = ROWS
    whole = (path := tmp_path / name).read_bytes()
    for length in (0, 20, len(whole) - 5):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"{name}.*truncated"):
            FeatureSource([path]).read("a")
    path.unlink()
    with pytest.raises(InputError, match="does not exist"):
        FeatureSource([path])


def test_readers_import_no_framework():
    code = (
        "import sys, owtal_jax.core.features.sources; print({'jax', 'tensorflow'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("name", "streams", "widths"),
    [("ucf_crime", ["rgb.h5", "flow.h5"], (1024, 1024)), ("hapt", ["features"], (120,))],
)
def test_real_features_cover_their_annotations(reference, name, streams, widths):
    folder = reference / "data" / name
    source = FeatureSource([folder / stream for stream in streams])
    assert {video.id for video in read_videos([folder / "annotations.json"])} == set(source.ids)
    for video in source.ids[::20]:
        rows = source.read(video)
        assert (rows.shape[1], rows.dtype) == (sum(widths), np.float16)
        assert source.stream_widths(video) == widths
