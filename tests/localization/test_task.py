"""What the task does around the networks: reading a corpus in parts, and the held-out score."""

import types

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from owtal_jax.localization import task
from owtal_jax.localization.metrics.precision import mean_tag_ap


def test_a_corpus_is_analysed_once_and_in_parts(monkeypatch):
    class Corpus(types.SimpleNamespace):
        def __len__(self):
            return len(self.lengths)

    def analyse(lengths, read, names):
        parts.append(len(lengths))
        return [(rows, read(video), names[video]) for video, rows in enumerate(lengths)]

    monkeypatch.setattr(task, "_VIDEOS_AT_ONCE", 2)
    parts, corpus = [], Corpus(lengths=np.arange(5) + 10, read=lambda video: -video)
    analyses = task.Analyses(analyse, corpus, "abcde")
    wanted = [(10 + video, -video, name) for video, name in enumerate("abcde")]
    assert list(analyses) == wanted
    assert parts == [2, 2, 1]
    assert (analyses[-2], analyses[1:4], len(analyses)) == (wanted[-2], wanted[1:4], 5)
    with pytest.raises(IndexError):  # A fault in a later part must not pass for the end.
        list(task.Analyses(analyse, corpus, "abc"))


def test_the_held_out_score_skips_classes_that_no_video_has():
    scores = np.array([[0.9, 0.1, 0.5], [0.8, 0.7, 0.5], [0.3, 0.2, 0.5]])
    tags = np.array([[1, 0, 0], [0, 0, 0], [1, 1, 0]])
    wanted = average_precision_score(tags[:, :2], scores[:, :2])
    assert mean_tag_ap(scores, tags) == pytest.approx(wanted) == ((1 + 2 / 3) / 2 + 1 / 2) / 2
