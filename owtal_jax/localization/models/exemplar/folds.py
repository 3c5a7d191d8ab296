"""Stratified, grouped cross-validation: which member of the ensemble leaves out each video."""

import numpy as np
from jaxtyping import Int

from owtal_jax.localization.models.base import TrainingSet
from owtal_jax.localization.models.exemplar.network import MEMBERS

EVERYONE_TRAINS = -1


def groups_of(training: TrainingSet) -> Int[np.ndarray, " N"]:
    """A lone group cannot be left out, so each of its videos counts as one."""
    groups = np.array(training.groups)
    return groups if np.ptp(groups) else np.arange(len(groups))


def assign(training: TrainingSet) -> Int[np.ndarray, " N"]:
    """Deals out whole groups, rare classes first, so that each class is spread over the members.

    No member can spare a group that alone shows some class, or that alone is fully checked.
    """
    labels, groups = training.labels, groups_of(training)
    checked = [~training.is_partial] if training.partial else []
    kinds = np.column_stack([labels, *checked, ~labels.any(axis=1)])
    tags = np.zeros((groups.max() + 1, kinds.shape[1]))
    np.maximum.at(tags, groups, kinds)
    rarest = np.where(tags > 0, tags.sum(axis=0), np.inf)
    folds, dealt = np.full(len(tags), EVERYONE_TRAINS), np.zeros((MEMBERS, tags.shape[1]))
    for group in np.argsort(rarest.min(axis=1), kind="stable"):
        if rarest[group, :-1].min() > 1:
            crowding = dealt[:, rarest[group].argmin()], dealt @ tags[group], dealt.sum(axis=1)
            folds[group] = fold = np.lexsort(crowding[::-1])[0]
            dealt[fold] += tags[group]
    return folds[groups]
