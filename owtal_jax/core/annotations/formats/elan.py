"""ELAN's .eaf files, one for each video: a file, or a folder of them."""

import urllib.parse
from collections.abc import Collection, Iterable, Mapping
from xml.etree.ElementTree import Element

import numpy as np
from etils import epath

from owtal_jax.core.annotations import entries, fields
from owtal_jax.core.annotations.formats import exports
from owtal_jax.core.annotations.options import LabelOptions, pick
from owtal_jax.core.annotations.records import Interval, Video
from owtal_jax.core.annotations.table import workbooks
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

NAME = "ELAN"

MAX_DEPTH = 32  # Of annotations that refer to others.


def matches(path: epath.Path) -> bool:
    if path.is_dir():
        return bool(_documents(path))
    text = fields.text_of(path)
    return text.lstrip().startswith("<") and "ANNOTATION_DOCUMENT" in text


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    roots = {file: _parse(file) for file in (_documents(path) if path.is_dir() else [path])}
    found = _names(tier for root in roots.values() for tier in root.findall("TIER"))
    usual = _names(tier for root in roots.values() for tier in _label_tiers(root))
    choice, what = options.columns.get("label"), f"{path} has the tiers"
    wanted = pick("label", choice, found, None if set(usual) == set(found) else usual, what)
    media = {file: _media(root, file) for file, root in roots.items()}
    names = exports.video_names(address for address, _ in media.values())
    return [
        video
        for file, (address, origin_ms) in media.items()
        for video in entries.join(_entries(roots[file], wanted, file, names[address], origin_ms))
    ]


def _names(tiers: Iterable[Element]) -> list[str]:
    """Of those that have annotations."""
    return list(dict.fromkeys(tier.get("TIER_ID", "") for tier in tiers if len(tier)))


def _documents(folder: epath.Path) -> list[epath.Path]:
    return [file for file in fields.children(folder) if file.suffix.lower() == ".eaf"]


def _parse(file: epath.Path) -> Element:
    text = files.read_text(file, workbooks.MAX_BYTES)
    root = exports.parse_xml(text, str(file), "Save it from ELAN.")
    if root.tag != "ANNOTATION_DOCUMENT":
        raise InputError(f"{file} is XML, but not an ELAN document. Give an .eaf file.")
    return root


def _with_vocabulary(root: Element) -> list[Element]:
    closed = {
        kind.get("LINGUISTIC_TYPE_ID")
        for kind in root.findall("LINGUISTIC_TYPE")
        if kind.get("CONTROLLED_VOCABULARY_REF")
    }
    return [tier for tier in root.findall("TIER") if tier.get("LINGUISTIC_TYPE_REF") in closed]


def _label_tiers(root: Element) -> list[Element]:
    return _with_vocabulary(root) or [t for t in root.findall("TIER") if not t.get("PARENT_REF")]


def _entries(
    root: Element, wanted: Collection[str], file: epath.Path, name: str, origin_ms: float
) -> list[entries.Entry]:
    slots = _slots(root, str(file))
    by_id = {one.get("ANNOTATION_ID"): one for one in root.findall("TIER/ANNOTATION/*")}
    rows = [entries.Entry(str(file), name)]
    closed = _with_vocabulary(root)
    for tier in (tier for tier in root.findall("TIER") if tier.get("TIER_ID", "") in wanted):
        marks = tier.findall("ANNOTATION/*")
        texts = [one.findtext("ANNOTATION_VALUE", "").strip() for one in marks]
        # A mark needs no text in a tier for each behaviour. In a vocabulary, it is not yet coded.
        unnamed = "" if tier in closed and any(texts) else tier.get("TIER_ID", "")
        for one, written in zip(marks, texts, strict=True):
            if text := written or unnamed:
                where = f"{file}, annotation {one.get('ANNOTATION_ID')!r}"
                bounds = _bounds(_aligned(one, by_id, where), slots, origin_ms, where)
                rows.append(entries.Entry(where, name, [fields.label(text, where)], bounds))
    return rows


def _media(root: Element, file: epath.Path) -> tuple[str, float]:
    """The first video's address, and the time in it at which the annotations' clock starts."""
    media = root.findall("HEADER/MEDIA_DESCRIPTOR")
    for one in media:
        if not one.get("MIME_TYPE", "").startswith("audio") and (url := one.get("MEDIA_URL")):
            address = urllib.parse.unquote(url)
            return address, fields.seconds(one.get("TIME_ORIGIN", 0), f"{file}, TIME_ORIGIN")
    return file.stem, 0.0


def _slots(root: Element, where: str) -> dict[str | None, float]:
    """Milliseconds by slot. Those with no value divide their tier's gap evenly, as ELAN shows."""
    times = {
        slot.get("TIME_SLOT_ID"): fields.seconds(value, f"{where}, {slot.get('TIME_SLOT_ID')}")
        for slot in root.findall("TIME_ORDER/TIME_SLOT")
        if (value := slot.get("TIME_VALUE"))
    }
    for tier in root.findall("TIER"):
        following = {
            one.get("TIME_SLOT_REF1"): one.get("TIME_SLOT_REF2")
            for one in tier.findall("ANNOTATION/ALIGNABLE_ANNOTATION")
        }
        for start in [slot for slot in following if slot in times]:
            chain = [start, following.pop(start)]
            while chain[-1] not in times and chain[-1] in following:
                chain.append(following.pop(chain[-1]))
            if len(chain) > 2 and chain[-1] in times:
                spread = np.linspace(times[start], times[chain[-1]], len(chain))
                times.update(zip(chain, spread.tolist(), strict=True))
    return times


def _aligned(annotation: Element, by_id: Mapping[str | None, Element], where: str) -> Element:
    """The annotation itself, or the one whose times it borrows."""
    for _ in range(MAX_DEPTH):
        if (parent := annotation.get("ANNOTATION_REF")) is None:
            return annotation
        if parent not in by_id:
            raise InputError(f"{where} refers to {parent!r}, which is missing. Save it from ELAN.")
        annotation = by_id[parent]
    raise InputError(f"{where} refers through over {MAX_DEPTH} others. Save it from ELAN.")


def _bounds(
    annotation: Element, slots: Mapping[str | None, float], origin_ms: float, where: str
) -> Interval:
    refs = [annotation.get(key) for key in ("TIME_SLOT_REF1", "TIME_SLOT_REF2")]
    if not all(ref in slots for ref in refs):
        raise InputError(f"{where} has no time. Align it in ELAN, or delete it.")
    start, end = (round((slots[ref] + origin_ms) / 1000, 6) for ref in refs)
    return start, end
