"""Many videos at once: shared batches, threads, devices and processes."""

import dataclasses
import os
import pathlib
import subprocess
import sys
import threading

import numpy as np
import pytest

from owtal_jax.core import host
from owtal_jax.core.encoders import batching, decoding, extraction
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.features.clips import Inputs
from owtal_jax.core.features.spec import FeatureSpec
from tests import videos

SECONDS = (3.3, 0.2, 7.0, 2.0, 4.6)


@pytest.fixture(scope="module")
def extractor(tmp_path_factory):
    return Extractor.of(str(videos.tiny_encoder(tmp_path_factory.mktemp("xclip"), "xclip")), 0.5)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """The last file fails only after some of its clips have been encoded."""
    folder = tmp_path_factory.mktemp("videos")
    paths = [
        videos.write_video(folder / f"{seed}.mp4", videos.scene([("drop", 0, 9)], seed), seconds, 8)
        for seed, seconds in enumerate(SECONDS)
    ]
    cut = videos.write_video(folder / "cut.mkv", videos.scene([("slide", 0, 20)]), 20)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    return [*paths, cut]


@pytest.fixture(scope="module")
def alone(paths, extractor):
    return [videos.extract(path, extractor) for path in paths[:-1]]


@pytest.mark.parametrize(("stride_s", "per_row"), [(0.25, 1), (0.5, 2), (0.75, 3), (2.0, 4)])
def test_a_row_is_the_mean_of_its_frames_in_clips_laid_end_to_end(
    tmp_path, extractor, stride_s, per_row
):
    path = videos.write_video(tmp_path / "a.mp4", videos.scene([("slide", 0, 6)]), 6, fps=8)
    encoder, converter = extractor.open_encoder(), decoding.Converter()
    every = [encoder.squeezed(converter.picture(frame)[0]) for frame in decoding.frames(path)]
    apart = round(8 * stride_s / per_row)
    pictures = every[apart // 2 :: apart]
    padded = np.array(pictures + pictures[-1:] * (-len(pictures) % videos.FRAMES))
    vectors = np.concatenate(batching.frames(encoder)(np.split(padded, len(padded) // 8)))
    rows = vectors[: len(pictures)].reshape(-1, per_row, videos.WIDTH).mean(axis=1)
    found = videos.extract(path, dataclasses.replace(extractor, stride_s=stride_s))
    np.testing.assert_allclose(found.appearance, rows, atol=4e-3)


@pytest.mark.parametrize("cores", [1, 3, 12])
def test_company_changes_no_features_and_a_bad_video_stops_no_other(
    paths, extractor, alone, cores, monkeypatch
):
    monkeypatch.setattr(host, "usable_cores", lambda: cores)
    together = dict(extraction.extract(list(map(extraction.Job, paths[::-1])), extractor))
    assert "cut.mkv is cut off" in str(together[0])
    for position, expected in enumerate(reversed(alone), start=1):
        np.testing.assert_allclose(together[position].appearance, expected.appearance, atol=4e-3)
        np.testing.assert_array_equal(together[position].motion, expected.motion)
        assert together[position].duration_s == expected.duration_s


def test_the_inputs_of_predict_share_their_batches(paths, extractor, alone, monkeypatch):
    sizes, start = [], batching.Compiled.start
    monkeypatch.setattr(
        batching.Compiled,
        "start",
        lambda self, clips: sizes.append(len(clips)) or start(self, clips),
    )
    spec = FeatureSpec((videos.WIDTH, extractor.motion_width), stride_s=0.5, extractor=extractor)
    readers = Inputs([str(paths[1]), str(paths[3])]).readers(spec)
    assert [len(read().rows) for read in readers.values()] == [1, 4]
    assert sizes == [2]


def test_decoding_stays_just_ahead_and_ends_with_its_caller(paths, extractor, monkeypatch):
    decoded, frames = [], decoding.frames

    def counted(*arguments):
        for frame in frames(*arguments):
            decoded.append(frame.end_s)
            yield frame

    monkeypatch.setattr(decoding, "frames", counted)
    monkeypatch.setattr(host, "usable_cores", lambda: 2)
    jobs = list(map(extraction.Job, [paths[1], *[paths[2]] * 50]))
    outcomes = extraction.extract(jobs, extractor)
    assert next(outcomes)[0] == 0
    outcomes.close()
    assert len(decoded) < 16 * 4 * batching.frames(extractor.open_encoder()).batch_size + 16
    assert not [thread for thread in threading.enumerate() if "decoder" in thread.name]


@pytest.mark.parametrize(("quota", "wanted"), [("max 100000", 6), ("250000 100000", 3)])
def test_only_the_allowed_cores_count(tmp_path, monkeypatch, quota, wanted):
    (tmp_path / "cpu.max").write_text(f"{quota}\n")
    monkeypatch.setattr(host, "_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(10, 16)), raising=False)
    assert host.usable_cores() == wanted


@pytest.mark.slow
def test_two_processes_of_two_devices_split_a_folder(tmp_path, paths, extractor, alone):
    launcher = pathlib.Path(__file__).parents[3] / "launch/local.sh"
    flags = [paths[0].parent, f"--output={tmp_path}", f"--extractor={extractor.encoder}"]
    done = subprocess.run(
        [launcher, "--devices=2", "owtal_jax.extract", *flags],
        env=os.environ | {"PYTHON": sys.executable},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 2, done.stderr
    assert done.stderr.count("cut.mkv is cut off") == 1
    assert "Extracted 3 videos" in done.stdout
    assert "Extracted 2 videos" in done.stdout
    for seed, expected in enumerate(alone):
        with np.load(tmp_path / f"{seed}.npz") as found:
            np.testing.assert_allclose(found["appearance"], expected.appearance, atol=4e-3)
