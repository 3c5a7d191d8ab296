"""A long video is decoded in parts, without its unneeded frames, and gives the same features."""

import fractions
import os

import av
import numpy as np
import pytest

from owtal_jax.core import host
from owtal_jax.core.encoders import decoding, snippets
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.encoders.frames import FrameIndex, read_index
from owtal_jax.core.encoders.partial import Share
from owtal_jax.core.features.formats import video_files
from tests import videos

EVEN = np.arange(620) / 30
UNEVEN = np.cumsum(np.random.default_rng(0).choice([0.02, 0.033, 0.2], 620, p=[0.5, 0.45, 0.05]))
H264 = {"x264-params": "keyint=45:bframes=3:b-adapt=0:scenecut=0"}
KINDS = {
    "plain.mp4": ("libx264", H264, EVEN),
    "late.mkv": ("libx264", H264, EVEN + 7.3),
    "uneven.mp4": ("libx264", H264, UNEVEN),
    "open.mp4": ("libx264", {"x264-params": H264["x264-params"] + ":open-gop=1"}, EVEN),
    "vp9.webm": ("libvpx-vp9", {"g": "45", "deadline": "realtime"}, UNEVEN),
    "intra.mov": ("mjpeg", {}, EVEN),
}


@pytest.fixture(scope="module")
def extractor(tmp_path_factory):
    return Extractor.of(str(videos.tiny_encoder(tmp_path_factory.mktemp("xclip"), "xclip")), 0.5)


@pytest.fixture(autouse=True)
def short_parts(monkeypatch):
    monkeypatch.setattr(snippets, "_FEWEST_SNIPPETS", 6)


def write(path, codec="libx264", options=H264, times=EVEN):
    """No two frames look alike."""
    ground = np.random.default_rng(0).integers(0, 255, (6, 700, 3), np.uint8).repeat(8, 0)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 30, options, width=64, height=48)
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        tick = stream.codec_context.time_base = fractions.Fraction(1, 30_000)
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(ground[:, number : number + 64].copy(), "rgb24")
            frame.pts, frame.time_base = round(time / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def from_every_frame(path, extractor):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(snippets, "read_index", lambda path: FrameIndex(read_index(path).times))
        return videos.extract(path, extractor)


def assert_same(found, wanted):
    np.testing.assert_array_equal(found["motion"], wanted.motion)
    np.testing.assert_allclose(found["appearance"], wanted.appearance, atol=4e-3)


@pytest.fixture
def sampled(monkeypatch):
    """The parts that are decoded."""
    parts, original = [], snippets.Sampler.snippets
    monkeypatch.setattr(
        snippets.Sampler,
        "snippets",
        lambda self, part, *rest: parts.append(part) or original(self, part, *rest),
    )
    return parts


@pytest.mark.parametrize("name", KINDS)
def test_parts_give_the_features_of_the_whole(tmp_path, extractor, sampled, name):
    path = write(tmp_path / name, *KINDS[name])
    found = videos.extract(path, extractor)
    assert len(sampled) >= 3
    assert_same(found._asdict(), wanted := from_every_frame(path, extractor))
    assert found.duration_s == wanted.duration_s


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.ts", H264), ("a.mp4", {"x264-params": "keyint=45:intra-refresh=1"}), ("a.avi", H264)],
)
def test_so_does_a_file_that_is_hard_to_seek_in(tmp_path, extractor, name, options):
    path = write(tmp_path / name, options=options)
    assert_same(videos.extract(path, extractor)._asdict(), from_every_frame(path, extractor))


@pytest.mark.parametrize(("name", "most"), [("plain.mp4", 0.8), ("intra.mov", 0.35)])
def test_frames_that_nothing_needs_are_not_decoded(tmp_path, extractor, monkeypatch, name, most):
    monkeypatch.setattr(snippets, "_FEWEST_SNIPPETS", 1000)
    decoded, frames = [], decoding.frames
    monkeypatch.setattr(decoding, "frames", lambda *a: (decoded.append(1) or f for f in frames(*a)))
    videos.extract(write(tmp_path / name, *KINDS[name]), extractor)
    assert len(EVEN) / 4 < len(decoded) < most * len(EVEN)


def test_a_burst_of_damage_counts_against_the_whole_video(tmp_path, extractor, caplog):
    path = write(tmp_path / "a.mp4")
    with av.open(str(path)) as container:
        places = [packet.pos for packet in container.demux() if packet.size][275:310]
    with path.open("r+b") as file:
        for place in places:
            file.seek(place)
            file.write(b"\x7f\xff\xff\xff")
    assert len(videos.extract(path, extractor).motion) == 42
    assert caplog.text.count("damaged frames of 620") == 1


def test_damage_among_the_frames_that_are_not_needed_counts_too(tmp_path, extractor):
    path = write(tmp_path / "a.mov", *KINDS["intra.mov"])
    with av.open(str(path)) as container:
        packets = [(packet.pos, packet.size) for packet in container.demux() if packet.size]
    with path.open("r+b") as file:
        for place, size in packets[200:330]:
            file.seek(place)
            file.write(bytes(size))
    with pytest.raises(decoding.UnreadableVideoError, match="is corrupt"):
        videos.extract(path, extractor)


def test_an_interrupted_video_resumes_and_leaves_nothing_behind(tmp_path, extractor, sampled):
    path, target = write(tmp_path / "a.mp4"), tmp_path / "out/a.npz"
    wanted = videos.extract(path, extractor)
    every = set(sampled)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(video_files.extracted, "write", lambda *_: open_full_disk())
        dict(video_files.extract_missing({target: path}, extractor))
    stored = sorted(target.parent.glob(".parts-*/*"))
    assert len(stored) == len(every)
    stored[0].write_bytes(stored[0].read_bytes()[:300])
    stored[1].unlink()
    sampled.clear()
    assert dict(video_files.extract_missing({target: path}, extractor)) == {target: True}
    assert len(sampled) == 2
    assert_same(np.load(target), wanted)
    assert list(target.parent.iterdir()) == [target]


def open_full_disk():
    raise OSError("The disk is full.")


def test_hosts_share_a_video_and_the_first_makes_up_for_one_that_died(tmp_path, extractor, sampled):
    path, target = write(tmp_path / "a.mp4"), tmp_path / "out/a.npz"
    dict(video_files.extract_missing({target: write(path, times=EVEN[:50])}, extractor))
    sampled.clear()
    wanted, every = (
        videos.extract(write(path), extractor),
        sorted(sampled),
    )  # The video has changed.
    sampled.clear()
    assert not dict(video_files.extract_missing({target: path}, extractor, {target: Share(1, 3)}))
    assert 0 < len(sampled) <= len(every) / 2
    dict(video_files.extract_missing({target: path}, extractor, {target: Share(0, 3)}))
    assert sorted(sampled) == every
    assert_same(np.load(target), wanted)


def test_a_helper_stops_once_the_video_is_finished(tmp_path, extractor, sampled, monkeypatch):
    path, target = write(tmp_path / "a.mp4"), tmp_path / "out/a.npz"
    fsync, finished = os.fsync, []

    def finish_meanwhile(descriptor):
        monkeypatch.setattr(os, "fsync", fsync)
        finished.extend(video_files.extract_missing({target: path}, extractor))
        sampled.clear()

    monkeypatch.setattr(os, "fsync", finish_meanwhile)
    monkeypatch.setattr(host, "usable_cores", lambda: 1)
    assert not dict(video_files.extract_missing({target: path}, extractor, {target: Share(1, 2)}))
    assert finished == [(target, True)] and not sampled
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize(
    "colours",
    [{}, {"dst_colorspace": "ITU709"}, {"dst_color_range": "JPEG"}, {"format": "yuv420p10le"}],
)
def test_a_wide_frame_is_narrowed_in_its_own_colours(extractor, colours):
    blocks = np.random.default_rng(0).integers(0, 255, (9, 16, 3), np.uint8)
    decoded = av.VideoFrame.from_ndarray(blocks.repeat(120, 0).repeat(120, 1), "rgb24")
    frame = decoding.Frame(decoded.reformat(**{"format": "yuv420p"} | colours), 1.0, 1.0)
    whole, narrow = (decoding.Converter(width=width).picture(frame)[0] for width in (None, 672))
    assert narrow.shape == (1080, 640, 3)
    squeezed = extractor.open_encoder().squeezed
    assert np.abs(squeezed(whole).astype(int) - squeezed(narrow)).mean() < 0.5
