import gzip
import hashlib
import zipfile

import numpy as np
import pytest

from owtal_jax.core.errors import InputError
from owtal_jax.core.language import conceptnet, words
from owtal_jax.core.language.vectors import hashed_vector, read_vectors

VECTORS = "1999 1 2 3\n. . . 4 5 6\ncafé 7 8 -9e-1\nnew york 0 0 1\nnew 0 1 0\n1999 9 9 9\n"


@pytest.mark.parametrize("header", ["", "6 3\n", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", " \r\n", "\n\n"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_vectors_read_alike_however_they_are_saved(tmp_path, header, line_end, pack):
    path = tmp_path / "vectors"
    path.write_bytes(pack((header + VECTORS).replace("\n", line_end).encode()))
    read = read_vectors(path)
    assert read.words == ("1999", ". . .", "café", "new york", "new")
    np.testing.assert_allclose(read.table[:3], [[1, 2, 3], [4, 5, 6], [7, 8, -0.9]])
    assert read_vectors(path, ["new york", "absent"]).words == ("new york",)
    assert read_vectors(path, []).table.shape == (0, 3)
    assert read_vectors(path, commonest=2).words == ("1999", ". . .")
    assert read.get("absent") is None


def test_the_official_archive_gives_its_300d_member(tmp_path):
    with zipfile.ZipFile(tmp_path / "glove.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for width in (50, 300, 100):
            archive.writestr(f"glove.6B.{width}d.txt", "the" + " 0.5" * width + "\n")
    assert read_vectors(tmp_path / "glove.zip").width == 300


def test_lines_survive_block_boundaries(tmp_path):
    (tmp_path / "v").write_text("".join(f"w{n} {n} 1.25\r\n" for n in range(120_000)))
    assert read_vectors(tmp_path / "v", ["w119999"]).get("w119999").tolist() == [119_999, 1.25]
    assert read_vectors(tmp_path / "v").table[:, 0].tolist() == list(range(120_000))


@pytest.mark.parametrize("line", ["b 1", "b 1 x", "b 1 nan", "b 0.5 0.5 0.5"])
def test_a_bad_line_is_named_if_it_is_needed(tmp_path, line):
    (tmp_path / "v").write_text(f"a 1 2\n{line}\n")
    assert read_vectors(tmp_path / "v", ["a"]).words == ("a",)
    with pytest.raises(InputError, match="line 2"):
        read_vectors(tmp_path / "v", ["b"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not word vectors"),
        (b"<html> Not found", "not word vectors"),
        (VECTORS.encode("utf-16"), "UTF-16"),
        (VECTORS.encode("latin-1"), "not UTF-8"),
        (gzip.compress(VECTORS.encode(), mtime=0)[:-12], "cut short"),
    ],
)
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "v").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_vectors(tmp_path / "v")


def test_hashed_vectors_follow_from_the_hash_alone():
    digest = hashlib.shake_256(b"dive").digest(4)
    plain = [int.from_bytes(digest[at : at + 2], "little", signed=True) for at in (0, 2)]
    np.testing.assert_allclose(hashed_vector("dive", 50)[:2], np.multiply(plain, 0.7 / 32768))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("CleanAndJerk", "clean and jerk"),
        ("STAND_TO_SIT", "stand to sit"),
        ("BMXRiding2", "bmx riding 2"),
        ("ПрыжокВверх", "прыжок вверх"),
        ("Cafe\u0301-Öffnen", "café öffnen"),
        ("跳高 कूदना", "跳高 कूदना"),
        ("?!", ""),
    ],
)
def test_names_split_into_words(name, expected):
    assert words.split_name(name) == expected.split()


def test_words_resolve_to_what_a_vocabulary_has():
    known = {"div", "dive", "run", "sing", "singe", "fall", "lie", "party", "shot", "put"}
    asked = ["diving", "running", "singing", "falling", "lying", "parties", "shotput", "xyz"]
    found = [" ".join(words.resolve(word, known.__contains__)) for word in asked]
    assert found == ["dive", "run", "sing", "fall", "lie", "party", "shot put", ""]


@pytest.fixture
def dump(tmp_path, monkeypatch):
    monkeypatch.setenv("OWTAL_CACHE", str(tmp_path / "cache"))
    edges = [
        ("en/run/v/wn/motion", "en/jog", 1.0),
        ("en/jog/n", "en/run", 2.5),
        ("en/run", "en/run/n", 9),
        ("en/run", "fr/courir", 9),
        ("en/café", "en/run", 0.1),
    ]
    lines = (f'/a/[]\t/r/IsA\t/c/{a}\t/c/{b}\t{{"x": 3, "weight": {w}}}\n' for a, b, w in edges)
    path = tmp_path / "assertions.csv"
    path.write_text("".join(lines), encoding="utf-8")
    return path


def test_conceptnet_keeps_the_strongest_english_edge(dump):
    net = conceptnet.read_conceptnet(dump)
    assert net.strengths("run") == {"jog": 2.5, "café": 0.1}
    assert net.strengths("jog") == {"run": 2.5}
    assert net.strengths("courir") == net.strengths("zzz") == {}


def test_the_index_is_reused_until_it_is_damaged_or_stale(dump, caplog):
    def read():
        caplog.clear()
        with caplog.at_level("INFO"):
            return conceptnet.read_conceptnet(dump).strengths("jog"), "Indexing" in caplog.text

    assert read() == ({"run": 2.5}, True)
    assert read() == ({"run": 2.5}, False)
    (index,) = dump.parent.rglob("*.npz")
    whole = index.read_bytes()
    for damaged in (b"", b"junk", whole[:200], whole.replace(b"jog", b"jig")):
        index.write_bytes(damaged)
        assert read() == ({"run": 2.5}, True)
    dump.write_bytes(dump.read_bytes().replace(b"2.5", b"3.25"))
    assert read() == ({"run": 3.25}, True)


def test_a_file_without_assertions_is_refused(dump):
    dump.write_text("run,jog,1\n")
    with pytest.raises(InputError, match="no assertion"):
        conceptnet.read_conceptnet(dump)
