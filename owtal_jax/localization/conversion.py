"""A checkpoint of the CELL authors' program, as a run of `cell_released` that takes no step."""

import copy
import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import optax
from flax import traverse_util
from ml_collections import ConfigDict

from owtal_jax.core.config.recipes import override
from owtal_jax.core.config.settings import flatten, listed
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.layers.batch import Variables
from owtal_jax.core.storage import files, guards
from owtal_jax.core.storage.torch_files import read_torch
from owtal_jax.core.training.driver import Metrics, drive
from owtal_jax.core.training.run import Run, fingerprint
from owtal_jax.core.training.step import Stage
from owtal_jax.localization.model import Model
from owtal_jax.localization.task import Localization

logger = logging.getLogger(__name__)

# What their program does: it takes two streams as they are, and τ from every training video.
_SETTINGS = {
    "method": "cell_released",
    "backbone": "co2net",
    "co2net.max_stream_width": None,
    "co2net.class_threshold": 0.2,
    "data.streams": 2,
    "data.scale": 1.0,
    "data.keep_mixed": True,
    "calibration.held_out": 0.0,
}

_CONSENSUS = {
    "global_gate": "channel_conv.0",
    "local_gate": "bit_wise_attn.0",
    "attention1": "attention.0",
    "attention2": "attention.3",
    "attention3": "attention.5",
}
_CONVOLUTIONS = {
    **{f"rgb.{ours}": f"vAttn.{theirs}" for ours, theirs in _CONSENSUS.items()},
    **{f"flow.{ours}": f"fAttn.{theirs}" for ours, theirs in _CONSENSUS.items()},
    "fusion": "fusion.0",
    "classifier1": "classifier.1",
    "classifier2": "classifier.4",
}
_THEIR_NAMES = {
    **{f"backbone.{ours}.kernel": f"{theirs}.weight" for ours, theirs in _CONVOLUTIONS.items()},
    **{f"backbone.{ours}.bias": f"{theirs}.bias" for ours, theirs in _CONVOLUTIONS.items()},
    "head.query": "selfatt.linear_q.weight",
    "head.key": "selfatt.linear_k.weight",
    "head.value": "selfatt.linear_v.weight",
    "head.positive": "pl_module.Dist.pos_centers",
    "head.negative": "pl_module.Dist.neg_centers",
}
# Two modules that their program builds and never calls, and the prototypes' second names.
_IDLE = ("feat_encoder.", "gaussian.", "pl_module.pos_points", "pl_module.neg_points")
_IDENTITY = "the checkpoint's weights"


def convert(checkpoint: files.PathLike, config: ConfigDict, output: files.PathLike) -> Metrics:
    """Calibrates the checkpoint on the config's training videos, then saves and tests it."""
    tensors, note = _read(checkpoint)
    digest = fingerprint(tensors)
    _check_output(output, checkpoint, digest)

    class Converted(Localization):
        def __init__(self, settings: Any, run: Run) -> None:
            super().__init__(settings, run)
            self.params = _parameters(tensors, self, checkpoint)
            self.schedule, self.notes = [range(0)], (note,)
            # With a method of its own, `train` does not take this run for one to continue.
            own = {"method": "cell_released, converted", _IDENTITY: digest}
            self.identity = {**self.identity, **own}

        def stage(self, earlier: Sequence[Variables], proposals: Sequence[Any]) -> Stage:
            stage = super().stage(earlier, proposals)
            return dataclasses.replace(stage, init=lambda *_: ({}, {}), optimizer=optax.identity())

        def variables(self, params: Variables, extras: Variables) -> Variables:
            return super().variables(self.params, extras)

        def calibrate(self, stages: list[Variables], notes: tuple[str, ...]) -> Model:
            return super().calibrate(stages, (*notes, *_doubts_of_classes(self, stages)))

    try:
        return drive(Converted, _as_their_program(config), output)
    except InputError as error:  # The run's folder has another flag here.
        raise InputError(str(error).replace("another --workdir", "another --output")) from error


def _read(checkpoint: files.PathLike) -> tuple[dict[str, np.ndarray], str]:
    """The tensors that the network needs, and a sentence on their origin that names the rest."""
    saved, needed = read_torch(checkpoint), list(_THEIR_NAMES.values())
    saved = saved if isinstance(saved, dict) else {}
    if missing := [name for name in needed if not isinstance(saved.get(name), np.ndarray)]:
        raise InputError(
            f"{checkpoint} is not a checkpoint of the CELL authors' program: it lacks "
            f"{some(missing, 3)}, and holds {some(saved, 3) or 'no named tensors'}. "
            "Give a file that their main.py saved with --use_model CO2."
        )
    unused = [str(name) for name in saved if name not in needed]
    if foreign := [name for name in unused if not name.startswith(_IDLE)]:
        logger.warning(
            "%s has tensors that the authors' program lacks: %s. They are left out, so the "
            "scores may differ from those of the program that wrote it.",
            *(checkpoint, ", ".join(foreign)),
        )
    note = f"The weights are converted from {files.open_path(checkpoint).name}."
    note += f" Its unused tensors are {', '.join(unused)}." if unused else ""
    return {name: saved[name] for name in needed}, note


def _check_output(output: files.PathLike, checkpoint: files.PathLike, digest: str) -> None:
    guards.check_output(output, [str(checkpoint)])
    folder = files.open_path(output)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--output={output} is a file. Give a new folder.")
    record = guards.run_record(folder)
    if record and record["identity"].get(_IDENTITY) == digest:
        return
    if taken := [name for name in (*guards.RUN_ENTRIES, "model.json") if (folder / name).exists()]:
        raise InputError(
            f"--output={output} holds {some(taken)}, which are not from this checkpoint. "
            "Give a new folder."
        )


def _as_their_program(config: ConfigDict) -> ConfigDict:
    config, chosen = copy.deepcopy(config), flatten(config)
    changes = {key: value for key, value in _SETTINGS.items() if chosen[key] != value}
    for key, value in changes.items():
        override(config, key, str(value))
    if changes:
        logger.info("To match the authors' program: %s", listed(changes))
    return config


def _parameters(
    tensors: Mapping[str, np.ndarray], task: Localization, checkpoint: files.PathLike
) -> Variables:
    """The tensors in our layout, checked against the network that the config describes."""
    classes, spec = task.dataset.classes, task.train_corpus.spec
    if (count := tensors[_THEIR_NAMES["backbone.classifier2.bias"]].size - 1) != len(classes):
        raise InputError(
            f"{checkpoint} knows {count} classes, but the config has {len(classes)} known ones: "
            f"{some(classes)}. Give the recipe and split that it was trained on."
        )
    stage = Localization.stage(task, [], [None] * len(task.train_corpus))
    state = jax.eval_shape(functools.partial(stage.build_state, spec.width), np.uint32(0), 0)
    params = {}
    for ours, wanted in traverse_util.flatten_dict(state.params, sep=".").items():
        tensor = tensors[name := _THEIR_NAMES[ours]]
        # Their prototypes are rows, class by class. Everything else has its axes reversed.
        is_prototypes = name.endswith("_centers")
        shape = (2 * count, wanted.shape[-1]) if is_prototypes else wanted.shape[::-1]
        if tensor.shape != shape:
            raise InputError(
                f"{checkpoint}: {name} has the shape {tensor.shape}, but the config's network, on "
                f"{spec.expected}, needs {shape}. Give the features and the co2net widths that it "
                "was trained with."
            )
        if not np.isfinite(tensor).all():
            raise InputError(f"{checkpoint}: {name} is not finite. Give another checkpoint.")
        arranged = tensor.reshape(wanted.shape) if is_prototypes else tensor.T
        params[ours] = np.ascontiguousarray(arranged, np.float32)
    return traverse_util.unflatten_dict(params, sep=".")


def _doubts_of_classes(task: Localization, stages: list[Variables]) -> list[str]:
    """A checkpoint names no classes, so only its training videos can expose a wrong split."""
    corpus, labels = task.train_corpus, task.labels
    by_length = np.argsort(corpus.lengths, kind="stable")
    videos = np.unique(np.concatenate([by_length[has > 0][:2] for has in labels[by_length].T]))
    replicated = task.analyser.devices.replicate(stages)
    analyses = task.analyser(replicated, corpus.lengths[videos], lambda n: corpus.read(videos[n]))
    right = int(labels[videos, [analysis.class_scores.argmax() for analysis in analyses]].sum())
    # Two of THUMOS-14's splits have at most 9 of their 15 classes in the same places.
    if right >= 0.75 * len(videos):
        return []
    doubt = (
        f"The checkpoint names a right class for only {right} of {len(videos)} training videos. "
        "Check that it was trained on this split and these features."
    )
    logger.warning("%s", doubt)
    return [doubt]
