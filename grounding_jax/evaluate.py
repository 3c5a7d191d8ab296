"""Scores grounding predictions against annotations."""

import json

from grounding_jax.grounding.evaluation import evaluate
from grounding_jax.grounding.metrics import format_metrics
from owtal_jax.core import cli


def main() -> None:
    parser = cli.parser("grounding_jax.evaluate", __doc__)
    add = parser.add_argument
    add("--predictions", required=True, metavar="FILE", help="in Moment-DETR's JSONL format")
    add(
        "--annotations",
        required=True,
        action="append",
        metavar="PATH",
        help="a file in any supported format; may be repeated",
    )
    add("--durations", metavar="FILE", help="video lengths, where the annotations have none")
    add("--annotators", metavar="PATH", help="five-annotator tables, for the multi-label metrics")
    add("--beta", type=float, default=0.5, metavar="B", help="agreement for R_beta (default: 0.5)")
    add("--strict_iou", action="store_true", help="a hit must exceed the IoU, not just reach it")
    add("--subset", type=cli.names, metavar="A,B", help="subsets (default: those answered)")
    add("--listed", action="store_true", help="score only the queries that the file answers")
    cli.add_label_flags(parser)
    add("--videos", metavar="DIR", help="the videos, if the annotations count their frames")
    add("--report", metavar="FILE.html", help="also write a report")
    add("--json", action="store_true", help="print one JSON object, in percent")
    flags = vars(parser.parse_args())
    as_json = flags.pop("json")
    metrics = evaluate(subsets=flags.pop("subset"), **flags)
    print(json.dumps(metrics, indent=2) if as_json else format_metrics(metrics))


if __name__ == "__main__":
    cli.run(main)
