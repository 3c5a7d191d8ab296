"""What `check` prints: how the labels were read, and what training would use and cost."""

from collections.abc import Iterator

import numpy as np

from grounding_jax.grounding.config import Settings
from grounding_jax.grounding.data import load_dataset, read_labels
from grounding_jax.grounding.model import build_method
from grounding_jax.grounding.reporting import paper_tables
from grounding_jax.grounding.task import make_stage
from owtal_jax.core import annotations
from owtal_jax.core.features.summary import describe, describe_files, pending_extraction
from owtal_jax.core.training.estimate import estimate


def summarise(settings: Settings, table_splits: int | None = None) -> Iterator[str]:
    """The annotations come first, as they may explain a failure to load the features.

    Args:
        table_splits: How many splits a table has. With it, a few training steps are timed too.
    """
    labelled = read_labels(settings)
    yield from describe_files(settings.data, labelled)
    queries = [*labelled.train, *labelled.test]
    if pending := pending_extraction(settings.data, labelled.videos(), queries):
        yield f"Annotations: {len(labelled.train)} training and {len(labelled.test)} test queries"
        yield from pending
        return

    dataset = load_dataset(settings, use_shards=False, labelled=labelled)
    yield f"Features: {dataset.train.corpus.spec.width} channels"
    splits = {"Training": dataset.train, "Held out": dataset.held_out, "Test": dataset.test}
    for name, split in splits.items():
        if not split.queries:
            continue
        yield from describe(name, split.corpus, dataset.annotated_durations(split))
        words = [len(sentence) for sentence in split.sentences]
        cut = sum(count > dataset.language.max_words for count in words)
        yield f"  {len(words)} queries of median {np.median(words):.0f} words; {cut} are cut short."
        if len(moments := split.examples[1]):
            yield f"  The median moment covers {np.median(np.diff(moments)):.0%} of its video."
    if settings.evaluation.annotators:
        marked = annotations.read_annotators(settings.evaluation.annotators, dataset.test.queries)
        yield f"  {len(marked)} test queries have several annotators."
    for note in dataset.language.notes:
        yield f"Note: {note}"
    if table_splits:
        train = dataset.train
        stage = make_stage(build_method(settings.method), dataset.language, train, settings)
        tables = {n: paper_tables.table(n).trainings(table_splits) for n in paper_tables.NUMBERS}
        yield from estimate([stage], train.corpus, settings.train, settings.runtime, tables)
