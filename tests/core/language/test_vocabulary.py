import numpy as np
import pytest
import safetensors.numpy

from owtal_jax.core.errors import InputError
from owtal_jax.core.language.vectors import hashed_vector
from owtal_jax.core.language.vocabulary import Vocabulary

WORDS = ["the", "doors", "washing", "zorb", "café", "\ud800", ""]


@pytest.fixture
def vectors(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_bytes("the 1 2\ndoor 3 4\nrare 5 6\nwash 0.1 8\ncafé 9 10\n".encode())
    return path


def test_the_word_else_its_base_form_else_a_hash(vectors):
    vocabulary = Vocabulary.build(vectors, {"washing", "café", "zorb", "\ud800"}, commonest=2)
    expected = [[1, 2], [3, 4], [np.float16(0.1), 8], [9, 10], hashed_vector("rare", 2)]
    embedded = vocabulary.embed(["the", "doors", "washing", "café", "rare"])
    np.testing.assert_array_equal(embedded, np.array(expected, np.float32), strict=True)
    assert [vocabulary.knows(word) for word in ("doors", "rare")] == [True, False]
    assert vocabulary.notes[0].startswith("2 of 4 training words")
    assert vocabulary.embed([]).shape == (0, 2)


def test_without_a_file():
    vocabulary = Vocabulary.build(None, WORDS, commonest=9)
    assert not vocabulary.knows("the")
    assert "stand-in" in vocabulary.notes[0]
    np.testing.assert_array_equal(vocabulary.embed(["the"]), [hashed_vector("the", 300)])


@pytest.mark.parametrize("has_file", [True, False])
def test_saving_changes_nothing(vectors, has_file):
    before = Vocabulary.build(vectors if has_file else None, WORDS, commonest=0)
    after = Vocabulary.restore(safetensors.numpy.load(safetensors.numpy.save(before.arrays())))
    np.testing.assert_array_equal(after.embed(WORDS), before.embed(WORDS))
    assert after.notes == before.notes


def test_damaged_arrays_are_refused(vectors):
    arrays = Vocabulary.build(vectors, WORDS, commonest=2).arrays()
    for damaged in [{}, *(arrays | {key: array[:-1]} for key, array in arrays.items())]:
        with pytest.raises(InputError, match="damaged"):
            Vocabulary.restore(damaged)


def test_numbers_beyond_float16_are_refused(vectors):
    vectors.write_text("the 1 70000\n")
    with pytest.raises(InputError, match="65,504"):
        Vocabulary.build(vectors, ["the"], commonest=0)
