"""Does as a user who is shown a mapping: fills in its roles, and pastes it into a shell."""

import re
import shlex

import pytest

from owtal_jax.core.annotations import read_videos
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.errors import InputError


def printed(error):
    (flag,) = shlex.split(re.search(r"(?m)^  (--config\.data\.columns=.*)", str(error))[1])
    return flag.partition("=")[2]


def pasted(path, *roles, read=read_videos, cause=None, **options):
    """The table must be refused at first. Open roles are given in order, and the rest ignored."""
    with pytest.raises(InputError, match=cause) as refusal:
        read([path], options=LabelOptions(**options))
    given = iter(roles)
    mapping = re.sub("ROLE(?==)", lambda _: next(given, "ignore"), printed(refusal.value))
    return read([path], options=LabelOptions.parse(mapping, **options))
