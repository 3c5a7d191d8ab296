import json

import pytest

from owtal_jax.core.annotations import read_annotators, read_queries, select
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.errors import InputError

LINE = {"qid": 1, "vid": "a", "query": "x", "relevant_windows": [[1, 2]]}
HEADER = "HITId,video_id,description,start,end\n"


def saved(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def jsonl(*changes):
    return "".join(json.dumps(LINE | change) + "\n" for change in changes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_charades_text_keeps_moments_and_tidies_sentences(tmp_path, encoding):
    text = "A 9.5 2## a  cafe\u0301\t##1 \r\n\r\nB\t0 99##sits.\r\n"
    lengths = saved(tmp_path / "lengths.csv", "id,length\nB.mp4,30\n")
    assert read_queries([saved(tmp_path / "q", text, encoding)], lengths) == [
        Query(0, "A", "a café ##1", ((9.5, 2),)),
        Query(1, "B", "sits.", ((0, 99),), 30),
    ]


def test_files_join_their_queries_under_unique_ids(tmp_path):
    captions = {"a": {"duration": 9, "timestamps": [[0, 4]], "sentences": [' "vid":\n x']}}
    texts = [
        json.dumps(captions),
        json.dumps(captions, indent=1),
        jsonl({"qid": 1.0}),
        jsonl({"qid": "1"}),
    ]
    paths = [saved(tmp_path / str(at), text) for at, text in enumerate(texts)]
    queries = read_queries([*paths, paths[0]])
    assert [query.id for query in queries] == [0, 1, "1#2", "1#3"]
    assert queries[1] == Query(1, "a", '"vid": x', ((0, 4),), 9)


def test_queries_are_selected_by_subset(tmp_path):
    text = jsonl({"subset": "Training"}, {"qid": "b", "subset": "test"})
    queries = read_queries([saved(tmp_path / "q", text)])
    assert [query.id for query in select(queries, ["train"], "q")] == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "known format"),
        ("{}", "known format"),
        ("A 1 2##x\nA 1##y", "line 2.*VIDEO START END"),
        ("A 1 nan##x", "line 1.*not a time"),
        ("A 1 2## ", "not a sentence"),
        ('{"a": {"sentences": ["x"], "timestamps": []}}', "1 sentences but 0"),
        ('{"database": {"a": {"labels": []}}}', "ActivityNet JSON.*for owtal_jax"),
        (jsonl({}, {"qid": "1"}), "line 2 repeats the qid"),
        (jsonl({"qid": [1]}), "integer or text"),
        (jsonl({"relevant_windows": []}), "at least one"),
        (jsonl({"relevant_windows": [1, 2]}), "not a segment"),
        (jsonl({}) + '{"qid": 2', "line 2 is not valid JSON"),
        ('{"qid": 2, "vid": "a", "query": "x"}', 'no "relevant_windows"'),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_queries([saved(tmp_path / "q", text)])


def test_annotators_join_loosely_and_come_in_seconds(tmp_path):
    saved(tmp_path / "0.csv", HEADER + 'h,a.mp4," He sits,down",10,50\nh,z,He sits down,0,1\n')
    saved(tmp_path / "1.csv", "video_id;description;start;end\na;he sits down;12,5;100\n")
    queries = [Query(at, "v_a", "He sits, down.", ((0, 1),), 40) for at in range(2)]
    assert read_annotators(tmp_path, queries) == {0: ((4, 20), (5, 40))}


@pytest.mark.parametrize(
    ("row", "duration", "message"),
    [
        ("h,a,x,0,120", 9, "line 2.*percentage"),
        ("h,a,y,0,10", 9, "annotates none"),
        ("h,a,x,0,10", None, "no duration"),
    ],
)
def test_annotator_mistakes_are_named(tmp_path, row, duration, message):
    with pytest.raises(InputError, match=message):
        read_annotators(saved(tmp_path / "t", HEADER + row), [Query(0, "a", "x", (), duration)])
