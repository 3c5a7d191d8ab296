"""The role and unit that a heading gives its column, whatever its case and punctuation."""

import functools
import re

from owtal_jax.core.annotations.ids import letters

_UNIT = (
    "(?:(?P<s>(?:in)?s(?:ec(?:ond)?s?)?|(?:hh)?mmss(?:mmm)?)|(?P<min>min(?:ute)?s?)"
    "|(?P<ms>(?:in)?ms|msecs?|millis|milliseconds?)|(?P<frames>frames?(?:number|no|index|idx?)?))?"
)
_THING = "(?:seg|segment|action|event|behaviou?r|moment|label)?"
_BOUND = f"{_THING}(?:time|timestamp|t|sec|seconds)?(?:{{}})(?:time|timestamp|ts|at|point|code)?"
_PATTERNS = {  # The first that matches counts.
    "video": "videos|vid|id|name|(video|clip|recording)(id|name)?|(video)?(file(name|path)?|path)",
    "label": "(labels?|tags?|class|classes|classname|labelname|actions?|activity|activities|verb"
    r"|annotation|behaviou?rs?|events?|category|categories)\d*",
    "query": "query|queries|sentence|caption|description|text|narration",
    "time": f"(?:time|timestamp|timecode|pointtime|eventtime|point|moment|instant|at|t){_UNIT}",
    "start": f"(?:{_BOUND.format('start|begin|onset')}|start(?:ed|ingtime)|beginning|tmin"
    f"|(?:time)?from|fromtime|timein|inpoint|intime){_UNIT}",
    "end": f"(?:{_BOUND.format('end|stop|offset|finish')}|end(?:ed|ing|ingtime)|until|tmax"
    f"|(?:time)?to|totime|timeout|outpoint|outtime){_UNIT}",
    "duration": f"(?:duration|length){_UNIT}",
    "video_duration": f"video(?:duration|length){_UNIT}",
    "status": "status|eventtype",
    "fps": "(?:video)?(?:fps|framerate)|framespersecond|frameratefps",
    "subset": "subset(?:name)?|set|partition|(?:data|dataset|traintest)?split|splitname|traintest",
    "fully_checked": "fullychecked",
    "rejected": "rejected",
}
_WITH_A_UNIT = {
    "istrain(?:ing)?": ("subset", "test/train"),  # The subsets that no and yes stand for.
    "isval(?:idation)?": ("subset", "train/val"),
    "istest(?:ing)?": ("subset", "train/test"),
    "firstframe|startingframe": ("start", "frames"),
    "lastframe": ("end", "last_frame"),
    "endingframe": ("end", "frames"),
    "frame(?:number|no|index|idx?)?": ("time", "frames"),
    "(?:num|n)frames|framecount": ("duration", "frames"),
    "totalframes": ("video_duration", "frames"),
}
ROLES = (*_PATTERNS, "tags", "ignore")


@functools.lru_cache(maxsize=4096)
def meaning(heading: str) -> tuple[str, str]:
    """The role and the unit, each of which is "" where the heading gives none."""
    key = letters(heading[:200])
    for spelt in (key, re.sub("^(frame|ms)(.+)", r"\2\1", key)):  # As in frame_start.
        for role, pattern in _PATTERNS.items():
            if match := re.fullmatch(pattern, spelt):
                return role, match.lastgroup or ""
    return next((own for form, own in _WITH_A_UNIT.items() if re.fullmatch(form, key)), ("", ""))
