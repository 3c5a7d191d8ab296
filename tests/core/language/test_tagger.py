import hashlib
import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import spacy
from hypothesis import given
from hypothesis import strategies as st

from owtal_jax import fetch
from owtal_jax.core.errors import InputError
from owtal_jax.core.language import pipelines
from owtal_jax.core.language.tagger import Word, load_tagger, restore_tagger

SENTENCES = [
    "a person is washing their hands in the sink",
    "Then, Mary doesn't slowly open the fridge!",
    "the man has a towel and has been sneezing.",
    "there is a person that does the dishes",
]


@pytest.fixture(scope="module")
def english():
    if not pipelines.find_english() and not os.environ.get("CI"):
        pytest.skip(f"spaCy's English pipeline is missing: {pipelines.FETCH_COMMAND}")
    return load_tagger(None, required=True)


@pytest.fixture(scope="module", params=["rules", "english"])
def tagger(request):
    if request.param == "rules":
        return restore_tagger("rules", {})
    return request.getfixturevalue("english")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A package's folder with a pipeline whose only tag is a noun's."""
    pipeline = spacy.blank("en")
    pipeline.add_pipe("tagger").add_label("NN")
    pipeline.initialize()
    pipeline.add_pipe("attribute_ruler").add([[{"TAG": "NN"}]], {"POS": "NOUN"})
    folder = tmp_path_factory.mktemp("package")
    pipeline.to_disk(folder / "en_core_web_sm-0.0.0")
    return folder


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine with no pipeline, no micromamba and a `spacy download` that fails offline."""
    monkeypatch.setitem(sys.modules, pipelines.ENGLISH, None)
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "venv"))
    (tmp_path / "venv").mkdir()
    (tmp_path / "spacy.py").write_text("raise SystemExit('offline')")
    monkeypatch.setenv("OWTAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return tmp_path


def write_installer(path, source, status=0):
    path.write_text(
        f"#!{sys.executable}\nimport shutil, sys\n"
        f"shutil.copytree({str(source)!r}, sys.argv[-1])\nsys.exit({status})"
    )
    path.chmod(0o755)


def test_the_papers_example(tagger):
    (words,) = tagger.tag(SENTENCES[:1])
    assert [w.text for w in words if w.is_relation] == ["person", "washing", "hands", "sink"]
    assert [w.text for w in words if not w.is_relation] == ["a", "is", "their", "in", "the"]


def test_case_punctuation_and_contractions(tagger):
    (words,) = tagger.tag(["\ufeffThen,  Mary doesn’t\tslowly open the fridge!\ud800"])
    assert " ".join(w.text for w in words) == "then mary does n't slowly open the fridge"
    assert [w.text for w in words if w.is_relation] == ["mary", "open", "fridge"]


def test_empty_and_long_sentences(tagger):
    assert [len(words) for words in tagger.tag(["", " ?! ", "door " * 10_000])] == [0, 0, 400]


@given(st.lists(st.text(st.characters(), max_size=30), max_size=3))
def test_a_sentence_is_tagged_alike_alone(tagger, sentences):
    assert tagger.tag(sentences) == [tagger.tag([sentence])[0] for sentence in sentences]


def test_a_saved_tagger_agrees_with_the_whole_pipeline(english, monkeypatch):
    expected = [
        [Word(t.lower_, t.pos_ in ("NOUN", "PROPN", "VERB")) for t in tokens if not t.is_punct]
        for tokens in spacy.load(pipelines.find_english()).pipe(SENTENCES)
    ]
    stored = safetensors.numpy.save(english.arrays())
    assert len(stored) < 8e6
    for entry in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, entry, None)
    assert restore_tagger(english.name, safetensors.numpy.load(stored)).tag(SENTENCES) == expected


def test_another_process_stores_the_same_bytes(english):
    english.tag(["zorbling quuxes"])
    script = (
        "import hashlib; from owtal_jax.core.language.tagger import load_tagger;"
        "print(hashlib.sha256(b''.join(load_tagger(None, True).arrays().values())).hexdigest())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == hashlib.sha256(b"".join(english.arrays().values())).hexdigest()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"language": "en"', '"language": "mine"'),
        ('"factory": "tagger"', '"factory": "mine"'),
        ("spacy.Tagger.v2", "mine.Tagger.v2"),
        ("@architectures", "@misc"),
        ('"!"', '"${paths.train}"'),
    ],
)
def test_only_spacys_own_pieces_are_restored(tiny, old, new):
    arrays = load_tagger(str(tiny), required=True).arrays()
    layout = json.dumps(json.loads(arrays["layout"].tobytes())).replace(old, new)
    with pytest.raises(InputError, match="not admitted"):
        restore_tagger("tiny", arrays | {"layout": np.frombuffer(layout.encode(), np.uint8)})


def test_damaged_arrays_are_refused(tiny):
    arrays = load_tagger(str(tiny), required=True).arrays()
    for damaged in [{}, *(arrays | {key: part[:-9]} for key, part in arrays.items())]:
        with pytest.raises(InputError, match="damaged"):
            restore_tagger("tiny", damaged)


def test_a_configured_pipeline_must_exist_and_tag(tmp_path):
    spacy.blank("en").to_disk(tmp_path)
    for source in (str(tmp_path), str(tmp_path / "absent"), "json"):
        with pytest.raises(InputError, match=r"language\.tagger"):
            load_tagger(source, required=False)


def test_a_package_is_found_by_name(tiny, monkeypatch):
    monkeypatch.syspath_prepend(tiny.parent)
    assert load_tagger(tiny.name, required=True).tag(["The"]) == [[Word("the", True)]]


def test_without_a_pipeline(bare):
    stand_in = load_tagger(None, required=False)
    assert "stand-in" in stand_in.notes[0]
    assert restore_tagger(stand_in.name, stand_in.arrays()).notes == stand_in.notes
    with pytest.raises(InputError, match="fetch tagger"):
        load_tagger(None, required=True)


@pytest.mark.parametrize(("installer", "place"), [("micromamba", "venv"), ("spacy.py", "cache")])
def test_a_fetched_pipeline_is_found(bare, tiny, monkeypatch, capsys, installer, place):
    write_installer(bare / "micromamba", tiny, status=1)
    write_installer(bare / installer, tiny)
    if place == "cache":
        monkeypatch.setattr(sys, "base_prefix", sys.prefix)
    fetch.main(["tagger"])
    assert capsys.readouterr().out.startswith(str(bare / place))
    assert load_tagger(None, required=True).tag(["The"]) == [[Word("the", True)]]


def test_a_failed_fetch_leaves_nothing(bare):
    (bare / "cut/en_core_web_sm-0.0.0").mkdir(parents=True)
    (bare / "cut/en_core_web_sm-0.0.0/config.cfg").write_text("[nlp")
    write_installer(bare / "micromamba", bare / "cut")
    with pytest.raises(InputError, match=r"damaged.*offline"):
        fetch.main(["tagger"])
    assert not list(pipelines.in_environment().parent.iterdir())
