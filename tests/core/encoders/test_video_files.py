import dataclasses
import fractions
import os
import shutil

import av
import numpy as np
import pytest

from owtal_jax.core.config.options import DataOptions
from owtal_jax.core.encoders import decoding, motion
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.errors import InputError
from owtal_jax.core.features import summary
from owtal_jax.core.features.clips import one_clip
from owtal_jax.core.features.corpus import open_corpora
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.core.features.spec import FeatureSpec
from tests import videos
from tests.helpers import command
from tests.videos import extract, scene, write_video

UNEVEN = np.concatenate([np.arange(0, 1, 1 / 60), [1, 1.9], np.arange(2, 4.5, 0.25), [5.8, 5.9]])


@pytest.fixture(scope="module")
def extractor(tmp_path_factory):
    return Extractor.of(str(videos.tiny_encoder(tmp_path_factory.mktemp("encoder"))), 0.5)


@pytest.fixture
def spec(extractor):
    return FeatureSpec((videos.WIDTH, extractor.motion_width), stride_s=0.5, extractor=extractor)


@pytest.fixture
def folder(tmp_path):
    """Two classes with a file name in common, and three files that cannot be used."""
    folder = tmp_path / "videos"
    for seed, name in enumerate(["slide/1.mp4", "drop/1.mp4", "drop/é 2: 100%d.MKV"]):
        write_video(folder / name, scene([(name.split("/")[0], 0.5, 1.5)], seed), 2.2)
    (folder / "corrupt.mp4").write_bytes((folder / "drop/1.mp4").read_bytes()[:1500])
    whole = write_video(folder / "cut.mkv", scene([("drop", 0, 20)]), 20).read_bytes()
    (folder / "cut.mkv").write_bytes(whole[: len(whole) // 2])
    videos.write_audio(folder / "speech.mp4")
    return folder


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"fps": 10}),
        ("a.mp4", {"fps": 60000 / 1001}),
        ("a.mkv", {"fps": 60000 / 1001}),
        ("a.mp4", {"times": UNEVEN}),
        ("a.webm", {"times": UNEVEN}),
        ("a.mp4", {"start_s": 7.3}),
        ("a.mkv", {"start_s": 7.3}),
        ("a.ts", {"start_s": 3600}),
        ("a.avi", {"fps": 25}),
        ("a.mp4", {"times": np.arange(15, 59) / 10, "sound": True}),
        ("a.mkv", {"times": np.arange(15, 59) / 10, "sound": True}),
    ],
)
def test_rows_follow_presentation_time(tmp_path, extractor, name, options):
    def draw(time):
        return np.full((32, 32, 3), 220 if 2 <= time < 4 else 20, np.uint8)

    path = write_video(tmp_path / name, draw, seconds=5.9, **options)
    appearance, movement, duration_s, _ = extract(path, extractor)
    # With uneven times, the muxer guesses how long the last frame stays.
    assert duration_s == pytest.approx(5.9, abs=0.3 if "times" in options else 0.02)
    bright = np.linalg.norm(appearance - appearance[0], axis=1) > 0.5
    assert np.flatnonzero(bright).tolist() == [4, 5, 6, 7]
    changes = np.flatnonzero(movement[:, -144:-80].mean(axis=1) > 0.2)
    assert changes * 0.5 + 0.25 == pytest.approx([2, 4], abs=0.25)


def write_avi(path, codec, options, ticks):
    """At 8 frames a second, with a frame at each of these ticks."""
    draw = scene([("slide", 0, 9)])
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 8, options, width=64, height=48)
        for tick in ticks:
            frame = av.VideoFrame.from_ndarray(draw(tick / 8), "rgb24")
            frame.pts = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:scenecut=0"}


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize(
    ("codec", "options", "ticks"),
    [
        ("libx264", B_FRAMES, range(30)),
        ("libx264", B_FRAMES, range(2)),
        ("libx264", {"bf": "0"}, [*range(7), *range(12, 19)]),
        ("mpeg4", {"bf": "2"}, [*range(7), *range(12, 19)]),
    ],
)
def test_an_avi_shows_each_frame_for_its_own_time(tmp_path, codec, options, ticks, threads):
    path = write_avi(tmp_path / "a.avi", codec, options, ticks)
    ends = np.array([8 * frame.end_s for frame in decoding.frames(path, threads)])
    wanted = [*ticks[1:], ticks[-1] + 1]
    assert np.diff(ends) == pytest.approx(np.diff(wanted))
    assert ends[0] == pytest.approx(wanted[0], abs=1)  # FFmpeg starts such a stream a frame late.


def test_only_version_1_passes_over_the_frames_that_an_avi_reorders(
    tmp_path, extractor, monkeypatch
):
    path = write_avi(tmp_path / "a.avi", "libx264", B_FRAMES, range(32))
    seen, thumbnail = [], decoding.Converter.thumbnail
    monkeypatch.setattr(
        decoding.Converter,
        "thumbnail",
        lambda self, frame, side: seen.append(frame.end_s) or thumbnail(self, frame, side),
    )
    extract(path, extractor)
    assert len(set(seen)) == 32
    seen.clear()
    extract(path, dataclasses.replace(extractor, version=1))
    assert len(set(seen)) < 20


def test_joined_recordings_play_one_after_the_other(tmp_path, extractor):
    part = write_video(tmp_path / "part.ts", scene([]), 3).read_bytes()
    (tmp_path / "both.ts").write_bytes(part * 2)
    assert extract(tmp_path / "both.ts", extractor)[2] == pytest.approx(6, abs=0.11)


@pytest.mark.parametrize(("seconds", "size"), [(0.2, (48, 64)), (0.1, (2, 2)), (0.5, (37, 51))])
def test_short_and_odd_sized_videos_give_one_row(tmp_path, spec, seconds, size):
    clip = one_clip(
        write_video(tmp_path / "a.mp4", scene([], size=size), seconds), spec, None, None
    )
    assert (len(clip.rows), clip.media) == (1, tmp_path / "a.mp4")
    assert clip.timebase.duration_s == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("turns", "squeeze", "version"),
    [(1, 1, 1), (2, 1, 1), (3, 1, 1), (0, 2, 1), (1, 2, 1), (1, 2, 2)],
)
def test_a_video_is_seen_as_a_player_shows_it(tmp_path, extractor, turns, squeeze, version):
    extractor = dataclasses.replace(extractor, version=version)
    draw = scene([("slide", 0, 1)], size=(96, 192))

    def stored(time):
        return np.rot90(draw(time), -turns)[:, ::squeeze]

    upright = extract(write_video(tmp_path / "upright.mp4", draw, 1), extractor)
    wrong = extract(write_video(tmp_path / "wrong.mp4", stored, 1), extractor)
    flags = {"rotation": 90 * turns, "aspect": fractions.Fraction(squeeze)}
    right = extract(write_video(tmp_path / "right.mp4", stored, 1, **flags), extractor)
    for stream in (0, 1) if turns else (0,):
        errors = [np.linalg.norm(found[stream] - upright[stream]) for found in (right, wrong)]
        assert errors[0] < errors[1] / 4


@pytest.mark.parametrize(("action", "direction"), [("slide", 0), ("drop", 2), ("climb", 6)])
def test_motion_tells_the_direction(action, direction):
    draw = scene([(action, 0, 1)], size=(64, 64))
    channel = np.argmax(videos.ACTIONS[action][0])
    found = motion.describe(np.stack([draw(time)[..., channel] for time in (0.3, 0.4, 0.5)]))
    assert found.shape == (motion.WIDTH,)
    assert found[64:72].argmax() == found[104:112].argmax() == direction


def test_metadata_need_not_be_utf8(tmp_path):
    path = write_video(tmp_path / "a.mp4", scene([]), 1)
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert b"Vid\xe9o" in path.read_bytes()
    assert len(list(decoding.frames(path))) == 10


def test_a_playlist_named_like_a_video_is_refused(tmp_path):
    (tmp_path / "a.mp4").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nabsent.ts\n")
    with pytest.raises(decoding.UnreadableVideoError, match=r"a\.mp4"):
        decoding.read_header(tmp_path / "a.mp4")


def test_too_many_rows_are_refused_before_any_work(tmp_path, extractor):
    path = write_video(tmp_path / "a.mkv", scene([]), times=[0, 20_000])
    with pytest.raises(InputError, match="limit is 1,000,000 rows"):
        extract(path, dataclasses.replace(extractor, stride_s=0.01))


def test_a_folder_is_estimated_then_extracted_once(folder, extractor, caplog, monkeypatch):
    data = DataOptions(features=(str(folder),), extractor=extractor.encoder, skip_missing=True)
    ids = FeatureSource(data.features).ids
    assert "3 videos, 7 s" in summary.pending_extraction(data)[0]
    assert ids == ("corrupt", "cut", "drop/1", "drop/é 2: 100%d", "slide/1", "speech")
    assert "1 videos, 2 s" in summary.pending_extraction(data, ["drop/1.mp4"])[0]
    corpus, _ = open_corpora(data, ids, [], None, use_shards=False)
    assert corpus.durations == dict.fromkeys(["drop/1", "slide/1", "drop/é 2: 100%d"], 2.2)
    assert (corpus.spec.stride_s, corpus.spec.stream_widths) == (0.5, (16, extractor.motion_width))
    for cause in ("corrupt.mp4 cannot be read", "cut.mkv is cut off", "speech.mp4 has no video"):
        assert cause in caplog.text
    assert summary.pending_extraction(data) == []
    with pytest.raises(InputError, match="corrupt, cut, speech"):
        open_corpora(dataclasses.replace(data, skip_missing=False), ids, [], None, False)
    assert summary.pending_extraction(dataclasses.replace(data, stride_s=1.0))
    write_video(folder / "drop/1.mp4", scene([]), 3)
    assert "1 videos, 3 s" in summary.pending_extraction(data)[0]
    monkeypatch.delattr(decoding, "frames")
    open_corpora(data, ["slide/1"], [], None, use_shards=False)


def test_extract_finishes_the_rest_and_its_folder_describes_itself(folder, extractor, spec):
    output = folder.parent / "features"
    flags = (folder, f"--output={output}", f"--extractor={extractor.encoder}")
    out, err = command("owtal_jax.extract", *flags, status=2)
    assert "Extracted 3" in out
    assert "3 of 6 videos failed: corrupt, cut, speech" in err
    shutil.move(folder, moved := folder.parent / "moved")
    os.remove(output / "drop/1.npz")
    flags = (moved, *flags[1:])
    assert "Extracted 1 videos" in command("owtal_jax.extract", *flags, status=2)[0]
    assert "new folder" in command("owtal_jax.extract", *flags, "--stride_s=1", status=2)[1]

    data = DataOptions(features=(str(output),))
    corpus, _ = open_corpora(data, ["slide/1.mp4", "drop/1"], [], None, use_shards=False)
    assert (corpus.spec.extractor, corpus.spec.stride_s) == (extractor, 0.5)
    assert corpus.durations["drop/1"] == 2.2
    direct = one_clip(moved / "drop/1.mp4", spec, None, None)
    np.testing.assert_array_equal(corpus.read(1), direct.rows)
    assert one_clip(output / "drop/1.npz", spec, None, None).timebase == direct.timebase
    with pytest.raises(InputError, match=r"every 0\.5 s.*every 2 s"):
        open_corpora(dataclasses.replace(data, stride_s=2.0), ["drop/1"], [], None, False)

    other = Extractor.of(str(videos.tiny_encoder(folder.parent / "other", seed=1)), 0.5)
    for wanted in (other, dataclasses.replace(extractor, stride_s=1.0)):
        with pytest.raises(InputError) as refusal:
            one_clip(output / "drop/1.npz", dataclasses.replace(spec, extractor=wanted), None, None)
        assert str(extractor) in str(refusal.value)
        assert str(wanted) in str(refusal.value)


def test_a_model_refuses_videos_that_it_cannot_extract_as_in_training(tmp_path, spec):
    path = write_video(tmp_path / "a.mp4", scene([]), 1)
    with pytest.raises(InputError, match=r"is video, but the model expects rows of 1024 \+ 1024"):
        one_clip(path, FeatureSpec((1024, 1024), stride_s=0.64), None, None)
    for change in ({"checksum": "0" * 12}, {"version": 0}):
        stored = spec.description()
        stored["extractor"] |= change
        with pytest.raises(InputError, match="but this machine would make"):
            one_clip(path, FeatureSpec.restore(stored, spec.arrays()), None, None)
    with pytest.raises(InputError, match="its own duration"):
        one_clip(path, spec, None, 3.0)
    assert len(one_clip(path, spec, 0.25, None).rows) == 4
