"""Annotated times against the lengths that the features or the video files give."""

from collections.abc import Sequence

from owtal_jax.core.annotations import units
from owtal_jax.core.annotations.records import Query, Video
from owtal_jax.core.config.options import DataOptions
from owtal_jax.core.errors import some
from owtal_jax.core.features.corpus import Corpus


def check_times(
    data: DataOptions, records: Sequence[Video | Query], corpus: Corpus, is_test: bool = False
) -> None:
    """Refuses a set most of whose times lie past the ends of its videos."""
    lengths, doubt = corpus.durations, ""
    if not lengths and (stride_s := corpus.spec.stride_s):
        rows = zip(corpus.keys, corpus.lengths.tolist(), strict=True)
        lengths = {video: data.offset_s + count * stride_s for video, count in rows}
        doubt = f"If they are seconds, check data.stride_s={stride_s:g}, which gave that length."
    paths = data.test_annotations if is_test and data.test_annotations else data.annotations
    units.check_within(records, some(paths), lengths, doubt)
