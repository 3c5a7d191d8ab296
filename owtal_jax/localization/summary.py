"""What `check` prints: how the labels were read, and what training would use and cost."""

import collections
from collections.abc import Iterator, Sequence

from owtal_jax.core.annotations.records import Video
from owtal_jax.core.features import summary
from owtal_jax.core.training.estimate import estimate
from owtal_jax.localization import supervision
from owtal_jax.localization.config import Settings
from owtal_jax.localization.data import load_dataset, read_labels
from owtal_jax.localization.model import build_method
from owtal_jax.localization.reporting import paper_tables
from owtal_jax.localization.task import make_stage, schedule


def summarise(settings: Settings, table_splits: int | None = None) -> Iterator[str]:
    """The annotations come first, as they may explain a failure to load the features.

    Args:
        table_splits: How many splits a table has. With it, a few training steps are timed too.
    """
    labelled = read_labels(settings)
    videos = [*labelled.train, *labelled.test]
    yield from summary.describe_files(settings.data, labelled)
    yield from summary.describe_near_duplicates(_videos_by_tag(videos))
    if empty := sum(video.is_empty for video in videos):
        yield f"Videos with no action: {empty}"
    if partial := sum(video.is_partial for video in labelled.train):
        why_not = supervision.why_no_partial(settings)
        use = f"left out, as {why_not}" if why_not else "only their marks are used"
        yield f"Partly checked videos: {partial} ({use})"
    timed = labelled.test if supervision.why_tags_only(settings) else videos
    if pending := summary.pending_extraction(settings.data, labelled.videos(), timed):
        known = sorted(_videos_by_tag(labelled.train).keys() - set(settings.data.unknown))
        yield from pending
        yield f"The training videos have {supervision.describe_given(labelled.train)}."
        yield from supervision.describe_unused(labelled.train, supervision.why_tags_only(settings))
        yield from _class_table(known, labelled.train, labelled.test)
        return

    dataset = load_dataset(settings, use_shards=False, labelled=labelled)
    spec = dataset.train.corpus.spec
    streams = " + ".join(map(str, spec.source_widths))
    yield f"Features: {streams} channels" + ", and their change over time" * spec.with_change
    splits = {"Training": dataset.train, "Held out": dataset.held_out, "Test": dataset.test}
    for name, split in splits.items():
        yield from summary.describe(
            name, split.corpus, [video.duration_s for video in split.videos]
        )
    yield dataset.describe_supervision()
    yield from _class_table(dataset.classes, dataset.train.videos, dataset.test.videos)
    method = build_method(settings.backbone, settings.method, dataset.shape)
    head = method.initial_state(settings.language, settings.data.unknown)
    yield from (f"Note: {note}" for note in head.notes)
    if table_splits:
        corpus, stages = dataset.train.corpus, []
        labels = dataset.train.labels(dataset.classes)
        blanks = list(map(method.backbone.blank_proposals, corpus.lengths, labels))
        for index, steps in enumerate(schedule(method, settings, len(corpus))):
            training = dataset.training_set(blanks if index else [None] * len(corpus))
            stages.append(make_stage(method, head.arrays, training, settings, index, steps))
        tables = {n: paper_tables.table(n).trainings(table_splits) for n in paper_tables.NUMBERS}
        yield from estimate(stages, corpus, settings.train, settings.runtime, tables)


def _videos_by_tag(videos: Sequence[Video]) -> collections.Counter[str]:
    return collections.Counter(label for video in videos for label in video.labels)


def _class_table(
    known: Sequence[str], train: Sequence[Video], test: Sequence[Video]
) -> Iterator[str]:
    trained = _videos_by_tag(train)
    segments = collections.Counter(part.label for video in test for part in video.segments)
    tested, heading = (
        (segments, "Test segments") if segments else (_videos_by_tag(test), "Test videos")
    )
    yield f"\nTraining videos  {heading}  Class"
    for name in known:
        yield f"{trained[name]:15}  {tested[name]:{len(heading)}}  {name}"
    for name in sorted(tested.keys() - set(known)):
        yield f"{0:15}  {tested[name]:{len(heading)}}  {name} (unknown)"
