"""What a user of PyAV and `transformers` would write. `video` and `video_parity` run it.

It imports nothing of ours, so it may have an environment of its own:
`pip install torch 'transformers>=5' av pillow protobuf sentencepiece`.
"""

import argparse
import itertools
import pathlib
from collections.abc import Iterator

import av
import numpy as np
import torch
import transformers

FRAMES_PER_BATCH = 16


class Peer:
    def __init__(self, name: str, dtype: str) -> None:
        transformers.logging.disable_progress_bar()
        self.model = transformers.AutoModel.from_pretrained(name, dtype=dtype).eval()
        self.kind = self.model.config.model_type
        processor = {
            "dinov2": transformers.BitImageProcessorPil,
            "siglip": transformers.SiglipImageProcessorPil,
            "xclip": transformers.VideoMAEImageProcessorPil,
        }[self.kind]
        whole = {"size": {"height": 224, "width": 224}, "do_center_crop": False}
        self.processor = processor.from_pretrained(name, **whole)

    def frames(self, pictures: list[np.ndarray]) -> np.ndarray:
        """For X-CLIP, every eight pictures are a clip, and the last picture fills the last clip."""
        padding = pictures[-1:] * (-len(pictures) % 8 if self.kind == "xclip" else 0)
        pixels = self.processor(pictures + padding, return_tensors="pt").pixel_values
        pixels = pixels.flatten(0, -4).to(self.model.dtype)
        vectors = getattr(self.model, "vision_model", self.model)(pixels).pooler_output
        if self.kind == "xclip":
            vectors = self.model.visual_projection(vectors)
        return vectors[: len(pictures)].float().numpy()

    def sentences(self, texts: list[str]) -> np.ndarray:
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.model.name_or_path)
        length = self.model.config.text_config.max_position_embeddings
        lower = [text.lower() for text in texts]  # As SigLIP 2 was trained.
        ids = tokenizer(lower, padding="max_length", truncation=True, max_length=length).input_ids
        return self.model.get_text_features(torch.tensor(ids)).pooler_output.numpy()


def sampled(video: pathlib.Path, step_s: float) -> Iterator[np.ndarray]:
    """The frame on screen in the middle of each step, at a constant frame rate."""
    with av.open(video) as container:
        rate, taken = container.streams.video[0].average_rate, 0
        for count, frame in enumerate(container.decode(video=0), start=1):
            while (taken + 0.5) * step_s < count / rate:
                yield frame.to_ndarray(format="rgb24")
                taken += 1


def extract(peer: Peer, flags: argparse.Namespace) -> None:
    for video in flags.videos:
        pictures, vectors = sampled(video, flags.step_s), []
        while batch := list(itertools.islice(pictures, FRAMES_PER_BATCH)):
            vectors.append(peer.frames(batch))
        np.save(flags.folder / f"{video.stem}.npy", np.concatenate(vectors))


def encode(peer: Peer, flags: argparse.Namespace) -> None:
    with np.load(flags.folder / "clips.npz") as clips:
        vectors = {"frames": np.concatenate([peer.frames(list(c)) for c in clips.values()])}
    if flags.sentences:
        vectors["sentences"] = peer.sentences(flags.sentences)
    np.savez(flags.folder / "vectors.npz", **vectors)
    print(f"transformers {transformers.__version__}, torch {torch.__version__}")


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encoder")
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--dtype", default="float32")
    commands = parser.add_subparsers(required=True)
    files = commands.add_parser("extract", help="from video files to a .npy file for each")
    files.add_argument("step_s", type=float)
    files.add_argument("videos", nargs="+", type=pathlib.Path)
    files.set_defaults(run=extract)
    arrays = commands.add_parser("encode", help="from clips.npz and sentences to vectors.npz")
    arrays.add_argument("sentences", nargs="*")
    arrays.set_defaults(run=encode)
    flags = parser.parse_args()
    flags.run(Peer(flags.encoder, flags.dtype), flags)


if __name__ == "__main__":
    main()
