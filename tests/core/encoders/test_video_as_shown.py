"""Orientation, crop, length and the frames' times, on generated videos."""

import dataclasses
import fractions
import io
import json
import zipfile

import av
import numpy as np
import pytest
from PIL import Image

from owtal_jax.app import media
from owtal_jax.core.config import settings
from owtal_jax.core.config.options import DataOptions
from owtal_jax.core.encoders import decoding, pretrained
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.encoders.frames import frame_times
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.clips import one_clip
from owtal_jax.core.features.corpus import open_corpora
from owtal_jax.core.features.formats import extracted, video_files
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.presentation import cutting, pictures
from tests import videos
from tests.helpers import command
from tests.videos import extract, scene, write_video

UNEVEN = np.array([0, 0.05, 0.1, 1, 1.9, 2, 2.25, 2.5, 9, 9.1])
MIRROR = [[-1, 0], [0, 1]]
MATRICES = [
    matrix for x in (1, -1) for y in (1, -1) for matrix in ([[x, 0], [0, y]], [[0, x], [y, 0]])
]
FASTSTART = {"movflags": "faststart"}


@pytest.fixture(scope="module")
def extractor(tmp_path_factory):
    return Extractor.of(str(videos.tiny_encoder(tmp_path_factory.mktemp("encoder"))), 0.5)


def corners(_time):
    colours = np.array([[(220, 30, 30), (30, 220, 30)], [(30, 30, 220), (230, 230, 230)]], "u1")
    return colours.repeat(24, axis=0).repeat(32, axis=1)


def transformed(picture, matrix):
    """As ISO 14496-12 defines it: the point (x, y) goes to (x, y) times the matrix."""
    y, x = np.indices(picture.shape[:2]).reshape(2, -1)
    to = np.stack([x, y], axis=1) @ matrix
    to -= to.min(axis=0)
    shown = np.zeros((*to.max(axis=0)[::-1] + 1, 3), np.uint8)
    shown[to[:, 1], to[:, 0]] = picture[y, x]
    return shown


def first_picture(path):
    with av.open(str(path)) as container:
        return next(container.decode(video=0)).to_ndarray(format="rgb24")


def distance(one, other):
    assert one.shape == other.shape
    return np.abs(one.astype(float) - other).mean()


@pytest.mark.parametrize("matrix", MATRICES)
def test_every_orientation_is_shown_as_its_matrix_says(tmp_path, matrix):
    path = write_video(tmp_path / "a.mp4", corners, 0.5, matrix=matrix)
    wanted, frame = transformed(corners(0), matrix), next(decoding.frames(path))
    assert distance(decoding.Converter().picture(frame)[0], wanted) < 8
    grey = np.asarray(Image.fromarray(wanted).convert("L").resize((2, 2), Image.Resampling.BOX))
    assert distance(decoding.Converter().thumbnail(frame, 16)[4::8, 4::8], grey) < 12
    assert distance(np.asarray(Image.open(io.BytesIO(pictures.jpeg(path, 0.2)))), wanted) < 10
    cutting.cut(path, 0, 0.3, tmp_path / "clip.mp4")
    assert distance(first_picture(tmp_path / "clip.mp4"), wanted) < 10
    left = wanted[:, : wanted.shape[1] // 2]
    assert distance(decoding.Converter((0, 0, 0.5, 1)).picture(frame)[0], left) < 8


def test_a_browser_gets_a_copy_of_a_mirrored_video(tmp_path):
    assert media._plays(write_video(tmp_path / "a.mp4", corners, 0.5))
    assert not media._plays(write_video(tmp_path / "b.mp4", corners, 0.5, matrix=MIRROR))


@pytest.mark.parametrize(
    ("name", "options", "times"),
    [
        ("a.mp4", {}, np.arange(30) / 10),
        ("a.mp4", {"start_s": 7.3}, np.arange(30) / 10),
        ("a.mkv", {"start_s": 100}, np.arange(300) / 10),
        ("a.flv", {"start_s": 100}, np.arange(30) / 10),
        ("a.ts", {"start_s": 3600}, np.arange(30) / 10),
        ("a.avi", {}, np.arange(30) / 10),
        ("a.h264", {"fps": 25}, np.arange(30) / 25),
        ("a.mp4", {}, UNEVEN),
        ("a.mkv", {}, UNEVEN),
        ("a.webm", {"start_s": 2}, UNEVEN),
    ],
)
def test_frames_have_the_times_that_they_were_given(tmp_path, name, options, times):
    path = write_video(tmp_path / name, scene([("slide", 0, 99)]), times=times, **options)
    found = frame_times(path)
    assert found[:-1] == pytest.approx(times, abs=1e-3)
    assert found[1:] == pytest.approx([frame.end_s for frame in decoding.frames(path)])
    assert decoding.duration_s(path) == pytest.approx(found[-1], abs=1e-3)


def write_long(path, sound_s=0, last_s=0.1):
    """Ten seconds of noise, so that a share of the bytes is that share of the time."""
    noise = np.random.default_rng(0).integers(0, 255, (100, 16, 16, 3), np.uint8)
    with av.open(str(path), "w", options=FASTSTART if path.suffix == ".mp4" else {}) as container:
        codec = {".avi": "mpeg4", ".webm": "libvpx-vp9"}.get(path.suffix, "libx264")
        stream = container.add_stream(codec, 10, {"bf": "0"}, width=16, height=16)
        packets = []
        if sound_s:
            sound = container.add_stream("aac", 8000, layout="mono")
            silence = np.zeros((1, 8000 * sound_s), np.float32)
            frame = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            frame.sample_rate, frame.pts = 8000, 0
            packets += [*sound.encode(frame), *sound.encode()]
        for pts, picture in enumerate(noise):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = pts, fractions.Fraction(1, 10)
            packets += stream.encode(frame)
        packets += stream.encode()
        packets[-1].duration = round(last_s / packets[-1].time_base)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm", ".avi"])
@pytest.mark.parametrize("filler", [b"", b"\0" * 5000], ids=["cut", "reserved"])
def test_a_file_that_lacks_two_frames_in_a_hundred_is_cut_off(tmp_path, suffix, filler):
    whole = write_long(tmp_path / f"whole{suffix}")
    with av.open(str(whole)) as container:
        place = [packet.pos for packet in container.demux() if packet.size][-2]
    (path := tmp_path / f"cut{suffix}").write_bytes(whole.read_bytes()[: place - 12] + filler)
    assert decoding.duration_s(whole) == pytest.approx(10)
    for read in (decoding.duration_s, frame_times, lambda file: list(decoding.frames(file))):
        with pytest.raises(InputError, match=r"cut off at 9\.\d+ s of 10\.00 s"):
            read(path)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize(("options", "length_s"), [({"sound_s": 30}, 10), ({"last_s": 20.1}, 30)])
def test_longer_sound_and_a_held_last_frame_are_whole(tmp_path, suffix, options, length_s):
    path = write_long(tmp_path / f"a{suffix}", **options)
    assert len(list(decoding.frames(path))) == 100
    assert decoding.duration_s(path) == pytest.approx(length_s, abs=0.15)


def as_version_1(path):
    """With zeros for features, to tell whether they are served."""
    with zipfile.ZipFile(path) as archive:
        record = json.loads(archive.read(extracted.RECORD)) | {"format_version": 1}
    del record["extractor"]["crop"], record["is_vetted"]
    with np.load(path) as stored:
        zeros = {name: 0 * stored[name] for name in ("appearance", "motion")}
    np.savez(path, **zeros)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(extracted.RECORD, json.dumps(record))


@pytest.mark.parametrize("matrix", [None, [[0, 1], [-1, 0]], MIRROR])
def test_of_earlier_features_only_a_mirrored_video_s_are_made_again(tmp_path, extractor, matrix):
    wanted = {tmp_path / "a.npz": write_video(tmp_path / "a.mp4", corners, 0.5, matrix=matrix)}
    dict(video_files.extract_missing(wanted, extractor))
    assert extracted.read_frame_times(tmp_path / "a.npz") == pytest.approx(np.arange(6) / 10)
    as_version_1(tmp_path / "a.npz")
    for is_new in (matrix == MIRROR, False):
        assert [new for _, new in video_files.extract_missing(wanted, extractor)] == [is_new]
    assert np.load(tmp_path / "a.npz")["appearance"].any() == (matrix == MIRROR)


def two_cages(path, left, right):
    one, other = scene([(left, 0, 1)]), scene([(right, 0, 1)])
    return write_video(path, lambda time: np.hstack([one(time), other(time)]), 1)


def test_a_crop_gives_the_features_of_its_part_alone(tmp_path, extractor):
    both = two_cages(tmp_path / "both.mp4", "drop", "slide")
    alone = extract(write_video(tmp_path / "alone.mp4", scene([("slide", 0, 1)]), 1), extractor)
    cropped = extract(both, dataclasses.replace(extractor, crop=(0.5, 0, 1, 1)))
    whole = extract(both, extractor)
    for stream in (0, 1):
        near, far = (distance(found[stream], alone[stream]) for found in (cropped, whole))
        assert near < far / 4


def test_a_model_keeps_its_crop_and_refuses_another(tmp_path, extractor):
    path = two_cages(tmp_path / "videos/a.mp4", "drop", "slide")
    data = DataOptions(features=(str(path),), extractor=extractor.encoder, crop=(0, 0, 0.5, 1))
    corpus, _ = open_corpora(data, ["a"], [], None, use_shards=False)
    spec = FeatureSpec.restore(
        json.loads(json.dumps(corpus.spec.description())), corpus.spec.arrays()
    )
    np.testing.assert_array_equal(one_clip(path, spec, None, None).rows, corpus.read(0))
    uncropped = one_clip(path, dataclasses.replace(spec, extractor=extractor), None, None)
    assert distance(uncropped.rows, corpus.read(0)) > 0.001

    flags = ("owtal_jax.extract", path, f"--extractor={extractor.encoder}")
    command(*flags, f"--output={tmp_path}/right", "--crop=0.5,0,1,1")
    assert "new folder" in command(*flags, f"--output={tmp_path}/right", status=2)[1]
    with pytest.raises(InputError, match=r"cropped to 0\.5,0,1,1.*--crop=0,0,0\.5,1"):
        one_clip(tmp_path / "right/a.npz", spec, None, None)
    data = dataclasses.replace(data, features=(str(tmp_path / "right"),))
    with pytest.raises(InputError, match=r"asks for .* cropped to 0,0,0\.5,1"):
        open_corpora(data, ["a"], [], None, use_shards=False)
    corpus, _ = open_corpora(dataclasses.replace(data, crop=()), ["a"], [], None, use_shards=False)
    assert corpus.spec.extractor.crop == (0.5, 0, 1, 1)


def test_features_of_another_program_cannot_be_cropped(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((9, 4)))
    data = DataOptions(features=(str(tmp_path),), crop=(0, 0, 0.5, 1))
    with pytest.raises(InputError, match="cannot be cropped"):
        open_corpora(data, ["a"], [], None, use_shards=False)


@pytest.mark.parametrize("crop", ["0,0,640,480", "0.5,0,0.5,1", "0,0,1", "0,-0.1,1,1", "0,0,nan,1"])
def test_a_crop_is_checked_with_the_settings(crop):
    with pytest.raises(InputError, match=r"data\.crop"):
        settings.read(DataOptions, {"crop": crop}, "data")


def test_the_whole_frame_is_no_crop(extractor):
    assert dataclasses.replace(extractor, crop=(0, 0, 1, 1)).key == f"{extractor.checksum}-0.5s-v2"


def test_a_failed_download_gives_its_cause(monkeypatch):
    def fail(*_, **__):
        raise FileNotFoundError("An error happened.") from OSError("certificate has expired")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    with pytest.raises(InputError, match="certificate has expired"):
        pretrained.find("some/encoder")
