"""Compares the encoders, as `extract` runs them, with those of `transformers` in float32.

Each side does its own preprocessing. Our frames are encoded in both precisions, whichever this
processor would use. benchmarks/video_peer.py says what to install.
"""

import argparse
import pathlib
import subprocess
import sys
import tempfile
from unittest import mock

import numpy as np

from benchmarks.video import PEER, least_cosine
from owtal_jax.core.encoders import batching, decoding, pretrained

LEAST_COSINE = 0.999
SENTENCES = (
    "a woman walks to the table",
    "Someone OPENS the door,  then leaves!",
    "un café à côté; 3 people don't sit",
    "a very long sentence " * 30,
)

Vectors = dict[tuple[str, str], np.ndarray]  # By the kind of input and the precision.


def real_clips(videos: list[pathlib.Path]) -> list[np.ndarray]:
    """Eight frames of each video, and the last eight again on their side and as odd-sized parts."""
    clips, converter = [], decoding.Converter()
    for video in videos:
        times, clip = list(decoding.read_header(video).duration_s / 3 + np.arange(8) / 4), []
        for frame in decoding.frames(video):
            while times and frame.end_s > times[0]:
                clip.append(converter.picture(frame)[0].copy())
                times.pop(0)
        clips.append(np.stack(clip))
    return [*clips, np.rot90(clips[-1], axes=(1, 2)), clips[-1][:, 50:201, 100:313]]


def ours(encoder: pretrained.Encoder, clips: list[np.ndarray]) -> Vectors:
    prepared = np.stack([encoder.squeezed(picture) for clip in clips for picture in clip])
    inputs = np.split(prepared, len(prepared) // encoder.frames_per_clip)
    vectors: Vectors = {}
    with mock.patch.object(pretrained, "cpu_has_bfloat16", return_value=True):
        for dtype in ("float32", "bfloat16"):
            network = batching.frames(encoder, exact=dtype == "float32")
            vectors["frames", dtype] = np.concatenate(network(inputs))
    if isinstance(encoder, pretrained.EncoderWithText):
        vectors["sentences", "float32"] = batching.TextTower(encoder)(SENTENCES)
    return vectors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=pathlib.Path, help="of 3 s or more")
    parser.add_argument("--torch_python", default=sys.executable, help="has `transformers`")
    flags = parser.parse_args()
    whole, cosines = real_clips(flags.videos), []
    print("| Encoder | Inputs | Products | Least cosine |\n|---|---|---|---|")
    for name in pretrained.REVISIONS:
        encoder = pretrained.find(name)
        clips = whole if encoder.frames_per_clip > 1 else [clip[::4] for clip in whole]
        found = ours(encoder, clips)
        with tempfile.TemporaryDirectory() as scratch:
            np.savez(f"{scratch}/clips.npz", *clips)
            texts = SENTENCES if isinstance(encoder, pretrained.EncoderWithText) else ()
            command = [flags.torch_python, PEER, name, scratch, "encode", *texts]
            versions = subprocess.check_output(command, text=True)
            with np.load(f"{scratch}/vectors.npz") as theirs:
                for (kind, dtype), vectors in found.items():
                    cosines.append(least_cosine(vectors, theirs[kind]))
                    row = f"`{name}` | {len(vectors)} {kind} | {dtype} | {cosines[-1]:.5f}"
                    print(f"| {row} |", flush=True)
    print(f"\n{versions}", end="")
    sys.exit(not all(cosine >= LEAST_COSINE for cosine in cosines))


if __name__ == "__main__":
    main()
