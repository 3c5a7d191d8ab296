"""Endless inputs, awkward names, repeated flags and a damaged cache."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from owtal_jax.core import annotations, cli
from owtal_jax.core.annotations.sentences import read_sentences
from owtal_jax.core.config import recipes
from owtal_jax.core.errors import InputError
from owtal_jax.core.language.lines import read_lines
from owtal_jax.core.presentation.outputs import webvtt
from owtal_jax.core.presentation.outputs.spans import VideoSpans
from owtal_jax.core.storage import files, guards, pickles
from owtal_jax.localization.predictions_file import read_predictions

NOT_UTF8 = os.fsdecode(b"caf\xe9")

ENDLESS = """
import resource
from owtal_jax.core.storage import files
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
for path in ("/dev/zero", "/dev/stdin"):
    try:
        files.read_json(path)
    except files.InputError as error:
        print(error)
"""


def test_an_endless_input_is_refused_under_a_cap_on_memory():
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        out = subprocess.check_output([sys.executable, "-c", ENDLESS], stdin=endless.stdout)
        endless.kill()
    assert out.count(b"has not ended after 256 MiB") == 2


def test_a_finite_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    text = "x" * 3_000_000
    threading.Thread(target=pipe.write_text, args=[text], daemon=True).start()
    assert files.read_text(pipe) == text


def test_a_pipe_among_features_is_named_and_never_opened(tmp_path, caplog):
    os.mkfifo(pipe := tmp_path / "a.npy")
    (tmp_path / "b.npy").touch()
    assert [file.name for file in files.find_files(tmp_path)] == ["b.npy"]
    assert "a.npy is left out" in caplog.text
    with pytest.raises(InputError, match="is a pipe or a device"):
        list(files.find_files(pipe))


@pytest.mark.parametrize(
    "read",
    [
        lambda path: annotations.read_videos([path]),
        lambda path: annotations.read_queries([path]),
        lambda path: annotations.read_annotators(path, []),
        lambda path: list(read_lines(path)),
        annotations.read_durations,
        read_sentences,
    ],
)
def test_readers_that_need_a_stored_file_say_so(read, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    for path in (pipe, "/dev/zero"):
        with pytest.raises(InputError, match="is a pipe or a device"):
            read(path)
    with pytest.raises(InputError, match=r"missing\.txt does not exist"):
        read(tmp_path / "missing.txt")


def test_a_name_that_is_not_utf8_survives_json(tmp_path):
    files.write_json(path := tmp_path / f"{NOT_UTF8}.json", {NOT_UTF8: "é"})
    assert files.read_json(path) == {NOT_UTF8: "é"}


def test_a_workdir_that_is_not_utf8_is_refused_before_training(tmp_path):
    with pytest.raises(InputError, match="is not UTF-8"):
        guards.check_workdir(files.open_path(tmp_path / NOT_UTF8 / "run"))


def test_every_video_gets_a_track_whatever_its_name(tmp_path):
    names = ["a" * 250 + "1", "a" * 250 + "2", "é" * 125, "a/" * 200, NOT_UTF8, "\ud800"]
    for _ in range(2):  # The second time, they are known as earlier tracks.
        webvtt.write(tmp_path / "found.vtt", [VideoSpans(name, []) for name in names])
    assert len(list(tmp_path.glob("found.*.vtt"))) == len(names)
    webvtt.write(longest := tmp_path / f"{'b' * 251}.vtt", [VideoSpans("a", [])])
    assert longest.exists()


@pytest.mark.parametrize("parse", ["parse_args", "parse_intermixed_args", "parse_known_args"])
def test_a_repeated_flag_is_named_or_refused(parse, capsys, caplog):
    parser = cli.parser("tool", None)
    parser.add_argument("inputs", nargs="*")
    parser.add_argument("--query", action="append")
    parser.add_argument("--predictions")
    parser.add_argument_group().add_mutually_exclusive_group().add_argument("--top", default="1")
    for _ in range(2):
        getattr(parser, parse)(["a", "--top=1", "--query=x", "--query=y"])
    assert "twice" not in caplog.text
    parsed = getattr(parser, parse)(["--top=1", "a", "--top", "2"])
    assert (parsed[0] if parse == "parse_known_args" else parsed).top == "2"
    assert "--top is given twice, so 2 replaces 1" in caplog.text
    with pytest.raises(SystemExit, match="2"):
        getattr(parser, parse)(["--predictions=x", "a", "--predictions=y"])
    assert "--predictions is given twice" in capsys.readouterr().err


def test_a_later_setting_wins_and_is_named(monkeypatch, caplog):
    monkeypatch.setattr(sys, "argv", ["tool", "--config.seed=1", "--config.seed", "2"])
    assert recipes.parse_overrides(cli.parser("tool", None))[1] == {"seed": "2"}
    assert "--config.seed is given twice: '2' replaces '1'" in caplog.text


DAMAGED = """
import pathlib, jax
from owtal_jax.core.runtime.process import keep_compiled_programs
keep_compiled_programs()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

def run():
    jax.clear_caches()
    assert jax.jit(abs)(-2.0) == 2

run()
(entry,) = pathlib.Path(jax.config.jax_compilation_cache_dir).glob("jit_abs*-cache")
whole = entry.read_bytes()
for damaged in (b"", whole[:50], whole[:50] + bytes(20) + whole[70:]):
    entry.write_bytes(damaged)
    run()
"""


def test_a_damaged_compiled_program_is_compiled_again(tmp_path):
    env = os.environ | {"OWTAL_CACHE": str(tmp_path), "JAX_RAISE_PERSISTENT_CACHE_ERRORS": "true"}
    env.pop("JAX_COMPILATION_CACHE_DIR", None)
    done = subprocess.run([sys.executable, "-c", DAMAGED], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Error reading" in done.stderr


@pytest.mark.parametrize("is_pickled", [False, True])
def test_numbers_that_are_no_characters_are_refused(tmp_path, is_pickled):
    text, held = np.full(2, 0x7FFFFFFF, "<u4").view("<U2"), np.empty(1, object)
    held[0] = text
    np.save(tmp_path / "names.npy", held if is_pickled else text)
    with pytest.raises(InputError, match="corrupt"):
        pickles.read_npy(tmp_path / "names.npy")


def test_half_a_character_in_predictions_is_refused(tmp_path):
    (tmp_path / "found.json").write_text('{"results": {"a": [{"\\ud800": 1}]}}')
    with pytest.raises(InputError, match="video 'a'"):
        read_predictions(tmp_path / "found.json")
