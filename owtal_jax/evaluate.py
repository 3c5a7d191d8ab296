"""Scores predictions against annotations. Flags left unset follow the run that made the file."""

import json

from owtal_jax.core import cli
from owtal_jax.localization.evaluation import evaluate
from owtal_jax.localization.metrics import format_metrics
from owtal_jax.localization.metrics.settings import PROTOCOLS, TOP_K_RULES, UNLISTED


def main() -> None:
    parser = cli.parser("owtal_jax.evaluate", __doc__)
    add = parser.add_argument
    add(
        "--predictions",
        required=True,
        metavar="FILE",
        help="a results file, our CSV, or any labels",
    )
    add(
        "--annotations",
        required=True,
        action="append",
        metavar="PATH",
        help="a file or folder in any supported format; may be repeated",
    )
    add("--subset", type=cli.names, metavar="A,B", help="subsets to score (default: test)")
    add("--unknown", type=cli.names, metavar="A,B", help="classes to count as unknown")
    add("--protocol", choices=PROTOCOLS, help="snippet rounds times to rows (default: seconds)")
    add("--tiou", type=cli.numbers, metavar="0.1,0.2", help="thresholds (default: 0.1 to 0.7)")
    add("--top_k", type=cli.integers, metavar="5,10", help="also score K detections per video")
    add("--top_k_rule", choices=TOP_K_RULES, help="how the K are picked (default: quota)")
    cli.add_label_flags(parser)
    add("--videos", metavar="DIR", help="the videos, for their durations and frames")
    add("--durations", metavar="FILE", help="video lengths, where neither side has them")
    add("--group_by", metavar="COLUMN", help="or a pattern; intervals resample these groups")
    add("--against", metavar="FILE", help="other predictions, to compare on the same videos")
    add("--report", metavar="FILE.html", help="also write a report")
    add("--unlisted", choices=UNLISTED, help="videos with no row hold no action, or are not scored")
    add("--json", action="store_true", help="print one JSON object, in percent")
    flags = vars(parser.parse_args())
    as_json = flags.pop("json")
    metrics = evaluate(subsets=flags.pop("subset"), **flags)
    print(json.dumps(metrics, indent=2) if as_json else format_metrics(metrics))


if __name__ == "__main__":
    cli.run(main)
