"""ConceptNet's English part as a weighted, undirected graph (Speer et al., 2017)."""

import array
import bisect
import dataclasses
import logging
import pathlib
import re

import numpy as np
from jaxtyping import Float64, Int

from owtal_jax.core.errors import InputError
from owtal_jax.core.language.lines import read_lines
from owtal_jax.core.storage import files, pickles

logger = logging.getLogger(__name__)

_CACHE_VERSION = 1
_ENGLISH = b"\t/c/en/"
# The start, end and metadata columns. A term stops before a sense suffix such as /n/wn/act.
_EDGE = re.compile(
    rb'\t/c/en/([^/\s]+)[^\t]*\t/c/en/([^/\s]+)[^\t]*\t.*"weight"+: *'
    rb"(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)\s*[,}]"
)


@dataclasses.dataclass(frozen=True)
class ConceptNet:
    """Sorted terms, such as `high_jump`, and their edges as compressed sparse rows."""

    terms: tuple[str, ...]
    offsets: Int[np.ndarray, " T+1"]
    targets: Int[np.ndarray, " M"]
    weights: Float64[np.ndarray, " M"]

    def __contains__(self, term: str) -> bool:
        row = bisect.bisect_left(self.terms, term)
        return self.terms[row : row + 1] == (term,)

    def strengths(self, term: str) -> dict[str, float]:
        """Each related term's largest assertion weight, in either direction."""
        if term not in self:
            return {}
        row = bisect.bisect_left(self.terms, term)
        edges = slice(self.offsets[row], self.offsets[row + 1])
        related = (self.terms[target] for target in self.targets[edges])
        return dict(zip(related, self.weights[edges].tolist(), strict=True))


def read_conceptnet(path: files.PathLike) -> ConceptNet:
    """Reads an assertions dump once; later calls load the cached result."""
    with pickles.reading(path):
        status = (file := pathlib.Path(path)).stat()
    key = files.digest(ascii((str(file.resolve()), status.st_size, status.st_mtime_ns)).encode())
    cached = files.cache_dir() / "language" / f"conceptnet-v{_CACHE_VERSION}-{key}.npz"
    try:  # The archive's checksums turn any damage into an error.
        with pickles.reading(cached), cached.open("rb") as raw, np.load(raw) as stored:
            terms = tuple(stored["terms"].tobytes().decode().split("\n"))
            return ConceptNet(terms, stored["offsets"], stored["targets"], stored["weights"])
    except InputError:
        logger.info("Indexing %s. This is done once.", path)
    net = _parse(path)
    text = np.frombuffer("\n".join(net.terms).encode(), np.uint8)
    try:
        with files.replacing(cached) as partial, open(partial, "wb") as npz:
            np.savez(npz, terms=text, offsets=net.offsets, targets=net.targets, weights=net.weights)
    except OSError as error:
        logger.warning("The ConceptNet index cannot be kept (%s). Set OWTAL_CACHE.", error)
    return net


def _parse(path: files.PathLike) -> ConceptNet:
    ids: dict[str, int] = {}
    ends, weights = array.array("i"), array.array("d")
    for number, line in enumerate(read_lines(path), 1):
        if line.count(_ENGLISH) < 2:  # Nine lines in ten.
            continue
        if not (edge := _EDGE.search(line)):
            raise InputError(
                f"{path}, line {number}: expected two concepts, then JSON with a weight. "
                "Fix or remove the line."
            )
        if edge[1] == edge[2]:  # Two senses of one word.
            continue
        try:
            ends.extend(ids.setdefault(term.decode(), len(ids)) for term in edge.group(1, 2))
        except UnicodeDecodeError as error:
            raise InputError(f"{path}, line {number}: save the file as UTF-8.") from error
        weights.append(float(edge[3]))
    if not weights:
        raise InputError(
            f"{path} has no assertion between English concepts. Give ConceptNet's assertions "
            "dump, with its five tab-separated columns: python -m owtal_jax.fetch conceptnet"
        )
    terms = sorted(ids)
    rank = np.argsort([ids[term] for term in terms]).astype(np.int32)
    return _strongest(tuple(terms), rank[np.asarray(ends)].reshape(-1, 2), np.asarray(weights))


def _strongest(
    terms: tuple[str, ...], pairs: Int[np.ndarray, "A 2"], weights: Float64[np.ndarray, " A"]
) -> ConceptNet:
    """Lists each pair in both directions, once, with its largest weight."""
    sources, targets = np.concatenate([pairs, pairs[:, ::-1]]).T
    keys = sources.astype(np.int64) * len(terms) + targets
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    largest = np.maximum.reduceat(np.tile(weights, 2)[order], starts)
    offsets = np.searchsorted(sources[order[starts]], np.arange(len(terms) + 1))
    return ConceptNet(terms, offsets, targets[order[starts]], largest)
