"""The predictions file, the evaluate command and the report."""

import json

import numpy as np
import pytest

from grounding_jax import evaluate
from grounding_jax.grounding.metrics import score, summary_tables
from grounding_jax.grounding.predictions_file import read_predictions, write_predictions
from grounding_jax.grounding.reporting.report import write_report
from grounding_jax.grounding.types import Answer
from owtal_jax.core.annotations import read_queries
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.errors import InputError
from tests.helpers import command

LINE = {"qid": 0, "pred_relevant_windows": [[0, 9, 1]]}


def saved(path, *lines):
    path.write_text("\n".join(x if isinstance(x, str) else json.dumps(x) for x in lines))
    return str(path)


def random_answers(queries):
    random = np.random.default_rng(0)
    draws = np.sort(random.uniform(0, 20, (len(queries), 2, 5, 3)).astype(np.float32))
    return {q.id: Answer(*pair, duration_s=12.5) for q, pair in zip(queries, draws, strict=True)}


def test_the_round_trip_is_exact(tmp_path):
    queries = [Query(0, "a", "un café\ud83d", ()), Query("7#2", "b", "y", ())]
    answers = random_answers(queries) | {"7#2": Answer(np.zeros((0, 3)))}
    write_predictions(tmp_path / "p", queries, answers)
    again = read_predictions(tmp_path / "p")
    np.testing.assert_equal(*({k: vars(v) for k, v in x.items()} for x in (again, answers)))
    assert again.asked[0] == ("a", queries[0].text)


@pytest.mark.parametrize("skipped", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_evaluate_gives_the_runs_metrics(tmp_path, skipped, order):
    paths = [
        saved(tmp_path / "1", "A 0 30##sits", "A 0 40##Sits.", "B 2 8##runs"),
        saved(tmp_path / "2", "A 0 20##rests", "C 3 9##runs", "C 1 5##waves"),
    ]
    queries = [query for query in read_queries(paths) if not (skipped and query.video == "B")]
    answers = random_answers(queries)
    write_predictions(tmp_path / "p", queries, answers, skipped=skipped)
    metrics, expected = evaluate(str(tmp_path / "p"), paths[::order]), score(answers, queries)
    assert metrics.pop("mIoU") == pytest.approx(expected.pop("mIoU"), rel=1e-12)
    assert metrics == expected


def test_foreign_lines_are_counted_and_unanswered_queries_miss(tmp_path, caplog):
    truth = [saved(tmp_path / "q", "A 0 9##sits", "B 0 9##runs")]
    path = saved(tmp_path / "p", LINE | {"qid": "0"}, LINE | {"qid": 1, "vid": "Z"})
    assert evaluate(path, truth)["mIoU"] == 50
    assert "Skipped 1 of 2 predictions" in caplog.text
    assert evaluate(path, truth, listed=True)["mIoU"] == 100
    with pytest.raises(InputError, match="answers no query"):
        evaluate(saved(tmp_path / "p", LINE | {"query": "swims"}), truth)


def test_any_predictions_get_a_report_that_replaces_nothing_of_the_users(tmp_path):
    given = saved(tmp_path / "p", LINE), saved(tmp_path / "q", "A 0 9##sits")
    evaluate(*given, report=(page := tmp_path / "report.html"))
    assert "sits" in page.read_text() and "R@1" in page.read_text()
    page.write_text("My notes.")
    with pytest.raises(InputError, match="would overwrite"):
        evaluate(*given, report=page)


def test_the_subset_defaults_to_the_one_answered(tmp_path):
    entry = {"vid": "a", "query": "x", "relevant_windows": [[0, 9]]}
    truth = [saved(tmp_path / "q", *(entry | {"subset": s} for s in ("val", "val", "train")))]
    path = saved(tmp_path / "p", LINE)
    assert evaluate(path, truth)["queries"] == 2
    assert evaluate(path, truth, subsets=["train", "val"])["queries"] == 3


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "no predictions"),
        ([LINE, LINE], "line 2 repeats the qid"),
        ([LINE, '{"qid": 1'], "line 2 is not valid JSON"),
        (["[]"], "not a JSON object"),
        ([{"qid": 0}], "needs"),
        ([LINE | {"pred_relevant_windows": [[0, float("nan"), 1]]}], "finite"),
        ([LINE | {"centroids": [0, 1, 1]}], "centroids"),
        ([LINE | {"format_version": 2}], "Upgrade"),
    ],
)
def test_malformed_predictions_are_named(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        read_predictions(saved(tmp_path / "p", *lines))


def test_the_command(tmp_path):
    people = saved(tmp_path / "t", "video_id,description,start,end", "A,sits,0,50", "A,sits,0,100")
    flags = [
        f"--predictions={saved(tmp_path / 'p', LINE | {'duration': 18})}",
        f"--annotations={saved(tmp_path / 'q', 'A 0 30##sits')}",
        f"--annotators={people}",
    ]
    metrics = json.loads(command("grounding_jax.evaluate", *flags, "--strict_iou", "--json")[0])
    assert (metrics["mIoU"], metrics["R@(5,5)"]["0.5"]) == (50, 50)
    assert "R_0.4@(5,5)" in command("grounding_jax.evaluate", *flags, "--beta=0.4")[0]
    assert "beta is 40" in command("grounding_jax.evaluate", *flags, "--beta=40", status=2)[1]


def test_moment_detr_scores_as_its_own_evaluator_says(reference):
    metrics = evaluate(
        str(reference / "data/predictions/qvhighlights_moment_detr.jsonl"),
        [str(reference / "data/annotations/qvhighlights/val.jsonl")],
    )
    assert [round(metrics["R@1"][iou], 2) for iou in ("0.5", "0.7")] == [53.94, 34.84]


def test_the_report_draws_a_sample_and_keeps_text_as_text(tmp_path):
    queries = [Query(at, "<i>", f"<script>{at}", ((1, 30),)) for at in range(100)]
    answers, people = random_answers(queries[1:]), {99: ((0, 2), (1, 3))}
    write_report(
        tmp_path / "r",
        title="Run",
        notes=[],
        settings={},
        tables=summary_tables(score(answers, queries, people)),
        curves={},
        queries=queries,
        answers=answers,
        annotators=people,
    )
    page = (tmp_path / "r").read_text()
    assert "<script" not in page and "&lt;script&gt;99" in page
    bars = [page.count(f'class="bar {tone}"') for tone in ("accent", "primary", "muted")]
    assert bars == [40 + 2, 39, 39 * 4]
