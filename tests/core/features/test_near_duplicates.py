import random
import string

from owtal_jax.core.features.summary import describe_near_duplicates

PAIRS = [
    ("High jump", "high_jump"),
    ("run", "running"),
    ("wave", "waving"),
    ("box", "boxes"),
    ("climb", "cbiml"),
    ("handstand", "handstend"),
    ("throw", "thrrow"),
]


def test_many_tags_hide_no_slip():
    planted = dict.fromkeys([*(tag for pair in PAIRS for tag in pair), "step1", "step2"], 1)
    rng = random.Random(0)
    others = {"".join(rng.choices(string.ascii_lowercase, k=12)): 1 for _ in range(3000)}
    (line,) = describe_near_duplicates(planted)
    assert f"({len(PAIRS)})" in line
    assert describe_near_duplicates(planted | others) == [line]


def test_counting_stops_where_most_tags_are_alike():
    letters = string.ascii_lowercase
    (line,) = describe_near_duplicates({f"action{a}{b}": 1 for a in letters for b in letters})
    assert "(over 1,000)" in line
