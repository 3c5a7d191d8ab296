"""However a table is laid out and spelt, it gives what the clean table gives, or is refused."""

import collections
import csv
import dataclasses
import io
import itertools
import json

import openpyxl
from etils import epath
from hypothesis import given, settings
from hypothesis import strategies as st

from owtal_jax.core.annotations import read_queries, read_videos
from owtal_jax.core.annotations.formats import label_table
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.errors import InputError
from tests.mappings import printed

FPS = 25
VIDEO = ["video", "video_id", "file", "filename", "path", "clip", "id", "name", "recording"]
LABEL = ["label", "labels", "tag", "class", "action", "behavior", "Behaviour", "verb", "event"]
QUERY = ["query", "sentence", "caption", "description", "text", "narration"]
SUBSET = ["subset", "split", "set", "partition", "is_test", "phase", "whatever"]
MOMENTS = [[()], [("time",), ("timestamp",), ("t",)], [("start", "end"), ("begin", "stop")]]
MOMENTS[2] += [("onset", "offset"), ("segment_start", "segment_end"), ("start time", "end time")]
UNITS = {"s": ["", " (s)", "_sec"], "ms": ["_ms", " (ms)"], "frames": ["_frame", " (frames)"]}
PLAIN = ["run", "High jump", "café", "lift (left, right)", "007", "child's play"]
OURS = ["activity", "event", "start", "stop", "end", "time", "set", "length", "name", "class"]
LISTS = [
    *(mark.join for mark in (";", "; ", ", ", "|", "\n")),
    repr,
    json.dumps,
    lambda names: repr(tuple(names)),
    lambda names: "{" + ", ".join(map(repr, names)) + "}",
    lambda names: "[" + " ".join(map(repr, names)) + "]",
    lambda names: "[" + ", ".join(names) + "]",
]
TICKS = [("1", "0"), ("1.0", "0.0"), ("x", ""), ("TRUE", "FALSE"), ("yes", "no"), ("1", "")]
SECONDS = [
    lambda ms: str(ms / 1000),
    lambda ms: str(ms / 1000).replace(".", ","),
    lambda ms: f"{ms / 1000} s",
    lambda ms: f"{ms // 60000}:{ms % 60000 / 1000:05.2f}",
    lambda ms: f"00:{ms // 60000:02}:{ms % 60000 / 1000:06.3f}",
]
# Slips of the hand, which may be refused but never misread in silence.
SLIPS = [None] * 7 + ["quotes", "blank heading"]


@dataclasses.dataclass
class Row:
    video: str
    labels: list[str]
    times_ms: tuple[int, ...]
    subset: str


def facts(random, kind):
    """Rows with no time, a point or a segment. Every time is a whole frame."""
    names = random.sample(PLAIN, 2) + random.sample(OURS, random.randint(0, 3))
    rows = []
    for number, video in enumerate(["a", "007", "my clip", "día/b"][: random.randint(2, 4)]):
        for _ in range(random.randint(1, 2)):
            frames = sorted(random.sample(range(random.choice([200, 50_000])), kind))
            labels = random.sample(names, random.randint(not rows, 2))
            times_ms = tuple(frame * 1000 // FPS for frame in frames) if labels else ()
            rows.append(Row(video, labels, times_ms, ["train", "test"][number % 2]))
    return names, rows


def one_label_a_row(rows):
    return [
        dataclasses.replace(row, labels=[label] if label else [])
        for row in rows
        for label in row.labels or [None]
    ]


def clean(path, rows, heading):
    lines = [["video", heading, "subset", "start", "end", "time"]]
    for row in one_label_a_row(rows):
        seconds = [ms / 1000 for ms in row.times_ms]
        times = ["", "", *seconds] if len(seconds) == 1 else seconds
        lines.append([row.video, "".join(row.labels), row.subset, *times])
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(lines)
    return path


def time_columns(random, rows, kind):
    """The columns, and the rate to give as a setting."""
    tail = random.choice(UNITS[unit := random.choice(["s", *UNITS])])
    headings = [heading + tail for heading in random.choice(MOMENTS[kind])]
    write = {
        "s": random.choice(SECONDS),
        "ms": str,
        "frames": lambda ms: str(ms * FPS // 1000),
    }[unit]
    columns = [
        (heading, [write(row.times_ms[at]) if row.times_ms else "" for row in rows])
        for at, heading in enumerate(headings)
    ]
    if unit != "frames" or not kind:
        return columns, None
    if random.random() < 0.5:
        return [*columns, (random.choice(["fps", "frame rate"]), [str(FPS)] * len(rows))], None
    if random.random() < 0.5:  # The setting alone says that they are frames.
        bare = ["time"] if kind == 1 else ["start", "end"]
        columns = [(heading, cells) for heading, (_, cells) in zip(bare, columns, strict=True)]
    return columns, FPS


def spelt(random, names, rows, kind, is_query):
    """The table's columns, each a heading and its cells, the rate to set, and the layout."""
    layouts = ["rows", "list", "numbered", "ticks", "ticks"] + ["triples"] * (kind == 2)
    layout = "rows" if is_query else random.choice(layouts)
    rows = one_label_a_row(rows) if layout == "rows" else rows
    heading = random.choice(QUERY if is_query else LABEL)
    if layout == "numbered":
        labels = [(f"label {n + 1}", ["".join(r.labels[n : n + 1]) for r in rows]) for n in (0, 1)]
    elif layout == "triples" and not any("," in name for name in names):
        spans = [" ".join(f"{ms / 1000:.2f}" for ms in row.times_ms) for row in rows]
        pairs = zip(rows, spans, strict=True)
        labels = [(heading, [";".join(f"{n} {span}" for n in row.labels) for row, span in pairs])]
        kind = 0
    elif layout == "ticks":
        yes, no = random.choice(TICKS)
        labels = [(name, [yes if name in row.labels else no for row in rows]) for name in names]
    else:
        join = "".join if layout == "rows" else random.choice(LISTS)
        labels = [(heading, [join(row.labels) for row in rows])]
    times, fps = time_columns(random, rows, kind)
    extension = random.choice(["", ".mp4", ".MOV"])
    subsets = random.choice(SUBSET)
    flags = {"train": "0", "test": "1"} if subsets == "is_test" else {}
    others = [
        (random.choice(VIDEO), [row.video + extension for row in rows]),
        (subsets, [flags.get(row.subset, row.subset) for row in rows]),
        ("remarks", [random.choice(["fine", 'a "b", c', "two\nlines"]) for _ in rows]),
        *times,
    ]
    case = random.choice([str, str.upper, str.title, lambda name: name.replace(" ", "_")])
    columns = [(case(heading), cells) for heading, cells in others]
    random.shuffle(columns)
    at = random.randint(0, len(columns))
    return [*columns[:at], *labels, *columns[at:]], fps, layout


def workbook(random, path, lines, first):
    """Equal cells above one another may be merged."""
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append([cell or None for cell in line])
    for column, cells in enumerate(zip(*lines[first:], strict=True), 1):
        top = first + 1
        for _, run in itertools.groupby(cells):
            if (count := len(list(run))) > 1 and random.random() < 0.7:
                book.active.merge_cells(None, top, column, top + count - 1, column)
            top += count
    book.save(path)
    return path


def saved(random, folder, columns, slip):
    header, *body = map(list, zip(*([name, *cells] for name, cells in columns), strict=True))
    if slip == "blank heading" and "label 2" in header:
        header[header.index("label 2")] = ""
    titles = random.choice([[], [["Video labels, 2024"], []]])
    if slip != "quotes" and random.random() < 0.15:
        return workbook(random, folder / "t.xlsx", [*titles, header, *body], len(titles) + 1)
    if slip == "quotes":
        at, first = random.randrange(len(header)), random.randrange(len(body) - 1)
        body[first][at] = "\a" + body[first][at]
        body[random.randrange(first + 1, len(body))][at] += "\a"
    writer = csv.writer(text := io.StringIO(), delimiter=random.choice(",;\t|"))
    writer.writerows([*titles, header, *body])
    # Only a quote that no spreadsheet wrote is stray, so it must not fall inside a quoted cell.
    is_stray = '"\a' not in text.getvalue() and '\a"' not in text.getvalue()
    encoding = random.choice(["utf-8", "utf-8-sig", "utf-16"])
    (folder / "t.csv").write_bytes(text.getvalue().replace("\a", '"' * is_stray).encode(encoding))
    return folder / "t.csv"


def in_order(records):
    """Segments and points in an order that does not depend on the order of a table's columns."""
    return [
        {k: sorted(v, key=repr) if isinstance(v, tuple) else v for k, v in vars(record).items()}
        for record in records
    ]


def test_a_table_gives_the_clean_tables_result_or_a_refusal(tmp_path):
    read_count, refused = collections.Counter(), collections.Counter()

    @settings(max_examples=300, derandomize=True)
    @given(st.randoms(use_true_random=True))
    def check(random):
        is_query = random.random() < 0.15
        kind = 2 if is_query else random.randint(0, 2)
        read = read_queries if is_query else read_videos
        names, rows = facts(random, kind)
        expected = read([clean(tmp_path / "clean.csv", rows, "query" if is_query else "label")])
        columns, fps, layout = spelt(random, names, rows, kind, is_query)
        path = saved(random, tmp_path, columns, slip := random.choice(SLIPS))
        try:
            found = read([path], options=LabelOptions(fps=fps))
        except InputError as error:
            assert path.name in str(error)
            assert slip == "quotes" or printed(error)
            is_unknown = any(heading.lower() in SUBSET[-2:] for heading, _ in columns)
            refused["unknown heading" if is_unknown else slip or layout] += 1
        else:
            assert in_order(found) == in_order(expected), (columns, slip)
            read_count[slip or layout] += 1

    check()
    # Only ticks can be unclear with no slip: their headings may be ours.
    assert set(refused) <= {"ticks", "unknown heading", *SLIPS}, refused
    del refused["unknown heading"]  # Two subsets' headings in seven are there to be refused.
    assert read_count["ticks"] > 10 and refused.total() < read_count.total(), (read_count, refused)


HEADERS = [
    *(
        "video,start,end,label,fps,duration",
        "video,start,duration,label",
        "video,time,label,length",
    ),
    *(
        "video,label,session,extra",
        "video,rest,activity",
        "id,actions,length",
        "video,run,sit",
    ),
    *("video,time,label,status", "video,start,end,start_frame,end_frame,label,fps"),
    "video,label,is_test,timestamp",
]
NUMBERS = ["", "0", "1", "10", "25", "50", "60", "255", "2.5", "2,5", "1.234", "0:07", "14:32:05"]
WORDS = ["", "run", "sit; run", "[run]", "[run, sit]", "c1 0.5 2.0", "combo 1 2", "1", "x", "train"]
CELLS = {"status": ["", "POINT"], "fps": ["", "25", "30"], "session": ["train", "test", "pilot"]}
CELLS |= dict.fromkeys(["label", "actions", "extra"], WORDS)
CELLS |= dict.fromkeys(["rest", "activity", "run", "sit", "is_test"], ("0", "1", "x", "2"))


def test_adding_a_row_never_changes_an_earlier_record(tmp_path):
    compared = collections.Counter()

    @settings(max_examples=150, derandomize=True)
    @given(st.randoms(use_true_random=True))
    def check(random):
        header = random.choice(HEADERS).split(",")
        options = LabelOptions(fps=random.choice([None, None, 25]))
        lines, known = [header], {}
        for number in range(8):  # Each row has a video of its own, and so a record.
            row = [f"v{number}", *(random.choice(CELLS.get(name, NUMBERS)) for name in header[1:])]
            with (tmp_path / "t.csv").open("w", newline="") as file:
                csv.writer(file).writerows([*lines, row])
            try:
                found = label_table.read(epath.Path(tmp_path / "t.csv"), options)
            except InputError:
                lines += [row] * (random.random() < 0.1)  # A later row may lift a refusal.
                continue
            lines.append(row)
            for video in found:
                compared[",".join(header)] += video.id in known
                assert known.setdefault(video.id, video) == video, lines

    check()
    assert all(compared[header] for header in HEADERS), compared
