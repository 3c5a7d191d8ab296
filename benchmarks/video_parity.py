"""Compares the encoders with those of `transformers`, each with its own preprocessing.

Needs `pip install torch transformers sentencepiece`.
"""

import argparse
import pathlib

import numpy as np
import torch
import transformers
from PIL import Image

from owtal_jax.core.encoders import batching, decoding, pretrained

SENTENCES = (
    "a woman walks to the table",
    "Someone OPENS the door,  then leaves!",
    "un café à côté; 3 people don't sit",
    "a very long sentence " * 30,
)


def real_frames(videos: list[pathlib.Path]) -> list[np.ndarray]:
    """Three frames of each video, and the last one again on its side and as an odd-sized part."""
    pictures, converter = [], decoding.Converter()
    for video in videos:
        duration_s = decoding.read_header(video).duration_s
        times = [duration_s * share for share in (0.1, 0.4, 0.7)]
        for frame in decoding.frames(video):
            if times and frame.end_s > times[0]:
                pictures.append(converter.picture(frame)[0].copy())
                times.pop(0)
    return [*pictures, np.rot90(pictures[-1]).copy(), pictures[-1][50:201, 200:413].copy()]


def report(name: str, ours: np.ndarray, theirs: torch.Tensor) -> None:
    cosines = torch.cosine_similarity(torch.tensor(ours).double(), theirs.double())
    print(f"| {name} | {len(ours)} | {cosines.min():.7f} |")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=pathlib.Path)
    frames = real_frames(parser.parse_args().videos)
    print(f"transformers {transformers.__version__}, torch {torch.__version__}")
    print("| Encoder | Inputs | Least cosine |\n|---|---|---|")
    processors = {
        pretrained.DINOV2: transformers.BitImageProcessorPil,
        pretrained.SIGLIP: transformers.SiglipImageProcessorPil,
    }
    for name, processor in processors.items():
        encoder, model = pretrained.find(name), transformers.AutoModel.from_pretrained(name).eval()
        images = [Image.fromarray(frame) for frame in frames]
        inputs = processor.from_pretrained(name)(images=images, return_tensors="pt")
        theirs = getattr(model, "vision_model", model)(**inputs).pooler_output
        ours = batching.frames(encoder)([encoder.prepare(f, 1.0)[None] for f in frames])
        report(f"{name}, frames", ours, theirs)
        if isinstance(encoder, pretrained.EncoderWithText):
            ids = transformers.AutoTokenizer.from_pretrained(name)(
                list(SENTENCES), padding="max_length", truncation=True, return_tensors="pt"
            ).input_ids
            theirs = model.text_model(ids).pooler_output
            report(f"{name}, sentences", batching.Sentences(encoder)(SENTENCES), theirs)


if __name__ == "__main__":
    main()
