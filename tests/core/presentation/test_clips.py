"""`--clips` and `--summary`, on videos whose pictures and sound tell their time."""

import csv
import fractions
import sys

import av
import numpy as np
import pytest

from owtal_jax import InputError, predict
from owtal_jax.core.presentation import cutting
from owtal_jax.core.presentation.outputs import Span, VideoSpans, clips, table
from tests.test_released import RELEASED
from tests.videos import write_video

FPS, RATE, BEEP_S = 10, 44_100, 5.0
CODECS = {".webm": ("libvpx-vp9", "libopus"), ".avi": ("libx264", "pcm_s16le")}


def film(path, start_s=0, first=0, frames=70):
    """Frame n shows n in binary, as eight bars. A beep starts at BEEP_S."""
    pictures, sound = CODECS.get(path.suffix, ("libx264", "aac"))
    with av.open(str(path), "w") as container:
        video = container.add_stream(pictures, FPS, {"g": "12"}, width=64, height=48)
        audio = container.add_stream(sound, 48_000 if sound == "libopus" else RATE, layout="mono")
        for at in range(frames):
            bars = (255 * np.unpackbits(np.uint8([first + at]))).repeat(8)
            frame = av.VideoFrame.from_ndarray(np.tile(bars[:, None], (48, 1, 3)))
            frame.pts = FPS * start_s + at
            times = (first + at) / FPS + np.arange(RATE // FPS) / RATE
            wave = (times >= BEEP_S) * np.sin(2 * np.pi * 880 * times) / 2
            run = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "fltp", "mono")
            run.sample_rate, run.pts = RATE, frame.pts * RATE // FPS
            run.time_base = fractions.Fraction(1, RATE)
            container.mux([*video.encode(frame), *audio.encode(run)])
        container.mux([*video.encode(), *audio.encode()])
    return path


def pictures(path):
    with av.open(str(path)) as container:
        return [(f.time, f.to_ndarray(format="rgb24")) for f in container.decode(video=0)]


def numbers(path):
    return [int(np.packbits(picture[24, 4::8, 0] > 127)[0]) for _, picture in pictures(path)]


def beep_s(path):
    with av.open(str(path)) as container:
        for run in container.decode(audio=0):
            wave = run.to_ndarray()[0] / (2**15 if run.format.name == "s16" else 1)
            if (loud := np.flatnonzero(abs(wave) > 0.1)).size:
                return run.time + loud[0] / run.sample_rate - container.start_time / 1e6
    return None


def lead_s(path):
    """In some containers the sound starts before the first picture."""
    with av.open(str(path)) as container:
        return next(container.decode(video=0)).time - container.start_time / 1e6


@pytest.mark.parametrize(
    ("name", "clock_s"), [("a.mp4", 0), ("a.mkv", 3), ("a.ts", 9), ("a.avi", 0), ("a.webm", 0)]
)
def test_a_clip_has_the_frames_and_sound_of_its_time(tmp_path, name, clock_s):
    source, clip = film(tmp_path / name, clock_s), tmp_path / "clip.mp4"
    start_s = 4.45 + lead_s(source)
    cutting.cut(source, start_s, start_s + 1.1, clip)
    assert numbers(clip) == list(range(44, 56))
    assert [time for time, _ in pictures(clip)[:3]] == pytest.approx([0, 0.05, 0.15], abs=2e-3)
    with av.open(str(clip)) as container:
        (video,), (audio,) = container.streams.video, container.streams.audio
        assert (video.codec_context.name, video.codec_context.pix_fmt) == ("h264", "yuv420p")
        assert audio.codec_context.name == "aac"
        for stream in (video, audio):
            assert stream.duration * stream.time_base == pytest.approx(1.1, abs=2e-3)
    assert beep_s(source) == pytest.approx(BEEP_S, abs=0.03)
    assert beep_s(clip) == pytest.approx(beep_s(source) - start_s, abs=0.01)


def test_joined_recordings_run_on(tmp_path):
    halves = [film(tmp_path / f"{first}.ts", 9, first, 30).read_bytes() for first in (0, 30)]
    (source := tmp_path / "joined.ts").write_bytes(b"".join(halves))
    for start_s, first in ((2.8, 28), (4.5, 45)):
        start_s += lead_s(source)
        cutting.cut(source, start_s, start_s + 0.4, tmp_path / "clip.mp4")
        assert numbers(tmp_path / "clip.mp4") == list(range(first, first + 4))


def test_a_clip_is_upright_with_square_pixels(tmp_path):
    picture = np.zeros((31, 45, 3), np.uint8)
    picture[:15, 23:] = (200, 40, 40)  # Top right, which a quarter turn to the left makes top left.
    source = write_video(tmp_path / "a.mp4", lambda _: picture, rotation=90, aspect=2)
    cutting.cut(source, 1.92, 1.93, tmp_path / "clip.mp4")
    ((_, shown),) = pictures(tmp_path / "clip.mp4")
    assert shown.shape == (90, 32, 3)
    np.testing.assert_allclose(
        shown[[20, 20, 70], [6, 26, 6]], [picture[0, -1], *[[0] * 3] * 2], atol=8
    )
    with av.open(str(tmp_path / "clip.mp4")) as container:
        assert not container.streams.audio and not next(container.decode(video=0)).rotation


def test_names_are_safe_and_only_clips_are_replaced(tmp_path):
    source, folder = film(tmp_path / "a.mp4", frames=5), tmp_path / "clips"
    labels = ["../../up", "Up", "up", "$(x); *?", "跳" * 200, "\udce9"]
    videos = [VideoSpans("-day/a", [Span(0, 0.2, label, 1) for label in labels], media=source)]
    written = clips.write(folder, videos)
    endings = ["up", "Up_2", "up_3", "x", "跳" * 30, "clip"]
    assert [path.name for path in written] == [f"day_a_0000.00-0000.20_{e}.mp4" for e in endings]
    (folder / "mine.txt").write_text("kept")
    assert clips.write(folder, videos) == written
    assert sorted(folder.iterdir()) == sorted([*written, folder / "mine.txt"])
    for own in (b"notes", source.read_bytes()):
        written[1].write_bytes(own)
        with pytest.raises(InputError, match=r"would replace .*Up_2"):
            clips.write(folder, videos)
        assert written[1].read_bytes() == own


def test_a_bad_video_does_not_stop_the_others(tmp_path):
    (tmp_path / "bad.mp4").write_text("not a video")
    sources = [tmp_path / "bad.mp4", film(tmp_path / "good.mp4", frames=5)]
    videos = [VideoSpans(path.stem, [Span(0, 0.2, "run", 1)], media=path) for path in sources]
    with pytest.raises(InputError, match="1 of 2 videos failed: bad"):
        clips.write(tmp_path / "clips", videos)
    assert [path.name[:4] for path in (tmp_path / "clips").iterdir()] == ["good"]


def test_the_summary_counts_no_second_twice(tmp_path):
    marks = [(8, 9, "run"), (2, 6, "run"), (3, 4, "run"), (5, 7, "run"), (4, 5, "=sit")]
    videos = [VideoSpans("a", [Span(*mark, 1) for mark in marks], 20), VideoSpans("b", [], 5)]
    table.write_summary(tmp_path / "s.csv", videos)
    assert (tmp_path / "s.csv").read_text().splitlines() == [
        "video,label,count,total_s,mean_s,first_s,share",
        "a,'=sit,1,1.0,1.0,4.0,0.05",
        "a,run,4,6.0,2.0,2.0,0.3",
        "b,,0,0.0,,,0.0",
    ]


@pytest.fixture
def command(tmp_path, monkeypatch):
    def command(*flags, model=RELEASED / "format1/cell_segment"):
        video = RELEASED / "format1/features/v0.npy"
        monkeypatch.setattr(sys, "argv", ["predict", f"--model={model}", str(video), *flags])
        predict.main()

    monkeypatch.setattr(predict, "keep_compiled_programs", lambda: None)
    monkeypatch.chdir(tmp_path)
    return command


def test_the_summary_is_of_the_short_list_whatever_the_output(command, tmp_path):
    command("--summary=s.csv", "--output=found.csv")
    command("--summary=all.csv", "--output=found.json", "--all")
    summary, found = ((tmp_path / name).read_text() for name in ("s.csv", "found.csv"))
    assert summary == (tmp_path / "all.csv").read_text()
    counts = [int(row["count"]) for row in csv.DictReader(summary.splitlines())]
    assert sum(counts) == len(found.splitlines()) - 1 > 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--clips=clips"], r"v0\.npy holds features"),
        (["--clips=t.csv/clips"], "cannot be a folder"),
        (["--summary=s.xlsx"], r"must end in \.csv"),
        (["--summary=s.csv", "--output=./s.csv"], "both name"),
        (["--summary=t.csv", "--annotations=t.csv"], "--summary would overwrite the input"),
    ],
)
def test_mistakes_are_found_before_the_model_is_opened(command, tmp_path, flags, message):
    (tmp_path / "t.csv").write_text("video,label")
    with pytest.raises(InputError, match=message):
        command(*flags, model="absent")
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]
