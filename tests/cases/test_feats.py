"""Videos whose clocks wrap or jump, the rarer kinds of video file, and the cache of features."""

import hashlib

import av
import numpy as np
import pytest

from owtal_jax.app.folder import Folder
from owtal_jax.core import suffixes
from owtal_jax.core.annotations import ids
from owtal_jax.core.encoders import decoding
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.formats import video_files
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.presentation import cutting
from tests import videos
from tests.core.presentation.test_clips import beep_s, film, lead_s, numbers, pictures

WRAP_S = 2**33 // 90_000


@pytest.fixture(scope="module")
def extractor(tmp_path_factory):
    return Extractor.of(str(videos.tiny_encoder(tmp_path_factory.mktemp("encoder"))), 0.5)


def ramp(path, codec, form=None, times=range(50), rate=25, pixels="yuv420p"):
    """Frame n has the brightness 5 n."""
    with av.open(str(path), "w", form) as container:
        stream = container.add_stream(codec, rate, width=64, height=48, pix_fmt=pixels)
        for at, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 5 * at, np.uint8))
            frame.pts = time
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def shown(path, time_s):
    return cutting.frame_at(path, time_s).decoded.to_ndarray(format="rgb24")


@pytest.mark.parametrize("name", ["clock_wraps.ts", "clock_jumps.ts"])
def test_the_cases_have_eight_seconds_of_frames(reference, tmp_path, extractor, name):
    path = reference / "cases" / name
    ends = [frame.end_s for frame in decoding.frames(path)]
    np.testing.assert_allclose(ends, np.arange(1, 201) / 25, atol=1e-3)
    assert decoding.duration_s(path) == pytest.approx(8, abs=1e-3)
    appearance, _, duration_s, _ = videos.extract(path, extractor)
    assert (len(appearance), duration_s) == (16, pytest.approx(8, abs=1e-3))
    np.testing.assert_array_equal(shown(path, 6.02), pictures(path)[150][1])
    cutting.cut(path, 1, 7, tmp_path / "clip.mp4")
    assert len(pictures(tmp_path / "clip.mp4")) == 150


@pytest.mark.parametrize(
    "clocks", [(0, 3600, 9), (5000, 9, 40), (WRAP_S - 1, 50, 900), (WRAP_S - 4, WRAP_S - 2, WRAP_S)]
)
def test_pictures_and_sound_run_on_together(tmp_path, clocks):
    parts = [film(tmp_path / "part.ts", s, 20 * at, 20).read_bytes() for at, s in enumerate(clocks)]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert decoding.read_header(path).duration_s == pytest.approx(6, abs=0.15)
    assert max(frame.end_s for frame in decoding.frames(path)) == pytest.approx(6, abs=0.05)
    cutting.cut(path, 1.5 + lead_s(path), 5.5 + lead_s(path), clip := tmp_path / "clip.mp4")
    assert numbers(clip) == list(range(15, 55))
    assert beep_s(clip) == pytest.approx(3.5, abs=0.1)


@pytest.mark.parametrize(
    ("name", "gap_s", "length_s"), [("a.ts", 5, 7), ("a.mkv", 60, 62), ("a.mpg", 60, 2)]
)
def test_a_gap_is_kept_unless_it_is_a_long_one_in_a_broadcast(tmp_path, name, gap_s, length_s):
    times = [*range(25), *range(25 * gap_s + 25, 25 * gap_s + 50)]
    path = ramp(tmp_path / name, "mpeg2video", times=times)
    if name == "a.mpg":  # Only the first frame of each of its packs has a time.
        parts = [times[:25], times[25:]]
        path.write_bytes(b"".join(ramp(path, "mpeg2video", times=t).read_bytes() for t in parts))
    assert max(frame.end_s for frame in decoding.frames(path)) == pytest.approx(length_s, abs=0.1)


def test_only_broadcasts_lose_the_features_that_an_earlier_release_cached(tmp_path):
    def former_stamp(path):
        header = f"{path.stat().st_size} {path.stat().st_mtime_ns}".encode()
        data = path.read_bytes()
        return hashlib.sha256(header + data[: 1 << 16] + data[-(1 << 16) :]).hexdigest()[:24]

    for form, is_kept in (("mp4", True), ("mpegts", False), ("mpeg", False)):
        path = ramp(tmp_path / "a.mp4", "mpeg2video", form)
        assert (video_files.stamp(path) == former_stamp(path)) == is_kept


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.h264", "libx264", {}),
        ("a.264", "libx264", {"rate": 10, "times": range(20)}),
        ("a.vob", "mpeg2video", {}),
        ("a.m2v", "mpeg2video", {}),
        ("a.mjpeg", "mjpeg", {"pixels": "yuvj420p"}),
        ("a.ASF", "wmv2", {"form": "asf"}),
        ("a.mxf", "mpeg2video", {}),
        ("a.mj2", "jpeg2000", {"form": "mov"}),
        ("a.y4m", "rawvideo", {}),
    ],
)
def test_rarer_files_are_listed_timed_and_cut(tmp_path, name, codec, options):
    path, rate = ramp(tmp_path / name, codec, **options), options.get("rate", 25)
    source = FeatureSource([tmp_path])
    assert source.ids == (source.find(name),) == ("a",)
    assert decoding.duration_s(path) == pytest.approx(2, abs=0.05)
    assert max(frame.end_s for frame in decoding.frames(path)) == pytest.approx(2, abs=0.05)
    assert shown(path, 1.62).mean() == pytest.approx(5 * int(1.62 * rate), abs=3)
    cutting.cut(path, 1, 2, tmp_path / "clip.mp4")
    assert len(pictures(tmp_path / "clip.mp4")) == rate


def test_ids_know_every_extension():
    assert {ids.without_extension(f"a{suffix}") for suffix in suffixes.VIDEO} == {"a"}


def test_a_file_that_is_named_is_judged_by_its_content(tmp_path):
    assert FeatureSource([ramp(tmp_path / "a.dat", "mpeg2video", "mpegts")]).videos
    (tmp_path / "notes.txt").write_text("Some words.\n" * 500)
    with pytest.raises(InputError, match="nor a video"):
        FeatureSource([tmp_path / "notes.txt"])


def test_what_is_left_out_is_named_once(tmp_path, caplog):
    (tmp_path / "raw").mkdir()
    for name in ("a.mp4", "a.h264", "raw/a.asf", "z.seq", *(f"{n}.jpg" for n in range(9))):
        (tmp_path / name).touch()
    folder = Folder(tmp_path)
    for _ in range(2):
        folder.look()
    assert [video.path for video in folder.videos.values()] == ["a.mp4", "raw/a.asf"]
    (twins,), (others,) = folder.left_out, caplog.messages
    assert "a.h264" in twins and "10 files" in others and "z.seq" in others
    (tmp_path / "new.xyz").touch()
    folder.look()
    assert "1 file," in caplog.messages[1] and "new.xyz" in caplog.messages[1]


def test_damage_anywhere_in_cached_features_is_mended(tmp_path, extractor):
    source = FeatureSource([ramp(tmp_path / "a.mp4", "libx264")], lambda: extractor)
    rows, whole = source.read("a"), (cached := source.videos.extract("a")).read_bytes()
    for at in (0, 40, 250, len(whole) // 2, whole.rindex(b"motion.npy"), len(whole) - 4):
        cached.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        np.testing.assert_array_equal(source.read("a"), rows)
