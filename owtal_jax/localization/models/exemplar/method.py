"""The method: what it keeps of training, and how it judges a new video by that."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import special

from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.batch import Batch
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models import base
from owtal_jax.localization.models.base import Analysis, Arrays, Method, Snippets, TrainingSet
from owtal_jax.localization.models.exemplar import calibration as calibrating
from owtal_jax.localization.models.exemplar import decoding, novelty, rehearsal
from owtal_jax.localization.models.exemplar.backbone import ContextBackbone
from owtal_jax.localization.models.exemplar.bank import Bank, Index, steadied
from owtal_jax.localization.models.exemplar.curves import Curve
from owtal_jax.localization.models.exemplar.readout import Readout, mixed
from owtal_jax.localization.types import Detections, VideoPrediction


class _Rows(nn.Module):
    def __call__(
        self, snippets: Snippets, batch: Batch, classify: base.Classifier, noise: Noise
    ) -> dict[str, Array]:
        members = jnp.moveaxis(snippets.auxiliary["members"], 0, 2)
        return {"members": members, "input": batch.features.astype(jnp.float16)}


class Exemplar(Method):
    default_backbone = "context"
    learns_from_empty = learns_from_times = learns_from_partial = guesses_groups = True

    def __init__(self, options: object, backbone: base.Backbone) -> None:
        if not isinstance(backbone, ContextBackbone):
            raise InputError(
                "The method exemplar needs the backbone context. Leave `backbone` unset, or "
                "choose a paper's method too, as with --config.method=cell."
            )
        super().__init__(options, backbone)
        self._opened: tuple[Index, Readout | None] | None = None

    def head(self) -> nn.Module:
        return _Rows()

    def calibrate_on(
        self,
        training: TrainingSet,
        trained: Sequence[Analysis],
        holding: TrainingSet,
        held_out: Sequence[Analysis],
    ) -> Arrays:
        videos, index, readout = rehearsal.rehearse(training, trained, self.backbone.shape)
        videos += [one.read_out(readout) for one in rehearsal.held_out_videos(holding, held_out)]
        say = calibrating.for_say(videos)
        videos = [video.with_say(say) for video in videos]
        has_segments = any(len(times.segments) for times in training.times)
        fitted = calibrating.for_bounds(videos, has_segments) | {"bank": index.bank._asdict()}
        if say:
            fitted |= {"readout": readout.arrays, "say": np.float64(say)}
        return fitted | calibrating.for_novelty(videos, index)

    def decode(self, analysis: Analysis, calibration: Arrays) -> VideoPrediction:
        chances = self._chances(analysis, calibration)
        odds, is_new_scene = self._odds(analysis, calibration)
        rows = decoding.row_novelty(odds, chances)
        known = decoding.known_segments(chances, rows, calibration["smoothing"])
        unknown = decoding.unknown_segments(chances, odds, known)
        limits = calibration["least_score"], calibration["threshold"]
        return _prediction(analysis, decoding.decide(known, unknown, odds, *limits), is_new_scene)

    def decode_known(
        self, analysis: Analysis, calibration: Arrays, chosen: Sequence[int] | None = None
    ) -> VideoPrediction:
        chances = self._chances(analysis, calibration)
        odds, is_new_scene = self._odds(analysis, calibration)
        rows, least = decoding.row_novelty(odds, chances), calibration["least_score"]
        if chosen is not None:  # Each tag is known to be there.
            is_chosen = np.isin(range(chances.shape[1]), chosen)
            chances = is_chosen * chances / chances.max(axis=0)
        known = decoding.known_segments(chances, rows, calibration["smoothing"])
        if chosen is not None:
            best = np.zeros(chances.shape[1])
            np.maximum.at(best, known.label, known.score)
            least = np.minimum(least, best[known.label])
        return _prediction(analysis, decoding.listed(known, known.score >= least), is_new_scene)

    def with_share(self, calibration: Arrays, share: float) -> Arrays:
        return calibration | {"threshold": novelty.threshold(calibration["known_novelties"], share)}

    def describe(
        self, analysis: Analysis, bounds: Float[np.ndarray, "N 2"], calibration: Arrays
    ) -> Float[np.ndarray, "N D"]:
        rows = rehearsal.inputs_of(analysis)
        means = [rows[int(start) : int(end) + 1].mean(axis=0, dtype="f4") for start, end in bounds]
        return np.reshape(means, (len(bounds), rows.shape[1]))

    def _open(self, calibration: Arrays) -> tuple[Index, Readout | None]:
        """The bank, made ready once, which takes longer than a short video does."""
        bank, shape = Bank(**calibration["bank"]), self.backbone.shape
        if self._opened is None or self._opened[0].bank.rows is not bank.rows:
            readout = Readout(bank, **calibration["readout"]) if "say" in calibration else None
            self._opened = Index(bank, shape.stream_widths, len(shape.classes)), readout
        return self._opened

    def _chances(self, analysis: Analysis, calibration: Arrays) -> decoding.Chances:
        network = special.expit(analysis.activations[:, :-1].astype(np.float64))
        if (readout := self._open(calibration)[1]) is None:
            return network
        return mixed(network, readout.chances(rehearsal.inputs_of(analysis)), calibration["say"])

    def _odds(self, analysis: Analysis, calibration: Arrays) -> tuple[Curve, bool]:
        """Each row's log-odds of being unknown, and whether the whole scene is a new one."""
        index, _ = self._open(calibration)
        distances = index.distances(steadied(rehearsal.inputs_of(analysis)))
        remoteness = novelty.remoteness(distances)
        if is_new_scene := bool((remoteness > calibration["most_remoteness"]).any()):
            # There, a row is judged against the video's other rows.
            distances -= np.maximum(remoteness - calibration["usual_remoteness"], 0)
        return novelty.log_odds(distances, calibration["odds"]), is_new_scene


def _prediction(analysis: Analysis, found: Detections, is_new_scene: bool) -> VideoPrediction:
    assert found.listed is not None and found.novelty is not None
    return VideoPrediction(
        found,
        chosen=tuple(np.unique(found.label[found.listed]).tolist()),
        class_scores=np.exp(analysis.video_logits[:-1].astype(np.float64)),
        novelty=max(found.novelty[found.listed].tolist(), default=None),
        is_new_scene=is_new_scene,
    )
