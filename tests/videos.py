"""Generated video files, and tiny encoders with random weights."""

import fractions
import json
import pathlib

import av
import numpy as np
import safetensors.numpy

from owtal_jax.core.encoders import extraction

WORDS = ["<pad>", "</s>", "<unk>", "a", "red", "green", "blue", "square", "moves"]
WIDTH, HIDDEN, LAYERS, HEADS, PATCH, SIDE, POSITIONS, FRAMES = 16, 32, 2, 2, 8, 32, 8, 8

_TICK = fractions.Fraction(1, 60_000)
# Each action's colour, and the way that its square moves.
ACTIONS = {"slide": ((230, 40, 40), (0, 1)), "drop": ((40, 200, 40), (1, 0))}
ACTIONS["climb"] = ((50, 80, 250), (-1, 0))


def write_video(
    path,
    draw,
    seconds=2.0,
    fps=10,
    times=None,
    start_s=0.0,
    rotation=0,
    aspect=None,
    sound=False,
    matrix=None,
):
    """Encodes `draw(t)`, an RGB picture, at even times or the given ones. Returns the path."""
    path = pathlib.Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    rate = fractions.Fraction(fps).limit_denominator(1001)
    times = np.arange(round(seconds * fps)) / fps if times is None else times
    height, width, _ = draw(0.0).shape
    codec = {".webm": "libvpx-vp9", ".avi": "mpeg4"}.get(path.suffix, "libx264")
    with av.open(str(path), "w") as container:
        options = {"preset": "veryfast"} if codec == "libx264" else {}
        stream = container.add_stream(codec, rate, options=options)
        context = stream.codec_context
        context.width, context.height = width, height
        context.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        tick = context.time_base = 1 / rate if codec == "mpeg4" else _TICK
        if aspect:
            context.sample_aspect_ratio = aspect
        if rotation:
            stream.set_display_rotation(rotation)
        if matrix is not None:
            (a, b), (c, d) = (np.array(matrix) << 16).tolist()
            stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 1 << 30])
        if sound:
            _add_silence(container)
        for time in times:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(draw(time)), "rgb24")
            frame.pts, frame.time_base = round((start_s + time) / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_audio(path):
    with av.open(str(path), "w") as container:
        _add_silence(container)
    return path


def _add_silence(container):
    """One second of it, from time 0."""
    stream = container.add_stream("aac", 48_000, layout="mono")
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 48_000), np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts = 48_000, 0
    container.mux([*stream.encode(frame), *stream.encode()])


def scene(segments, seed=0, size=(48, 64)):
    """A `draw` that shows each (action, start_s, end_s) of ACTIONS on a still, blotchy ground."""
    blotches = np.random.default_rng(seed).integers(90, 130, (8, 8, 3), np.uint8)
    ground = blotches[np.arange(size[0]) * 8 // size[0]][:, np.arange(size[1]) * 8 // size[1]]
    side = min(size) // 3

    def draw(time):
        picture = ground.copy()
        for action, start_s, end_s in segments:
            if start_s <= time < end_s:
                colour, way = ACTIONS[action]
                share = 0.5 + 0.8 * np.array(way) * ((time - start_s) % 1 - 0.5)
                top, left = (share * (np.array(size) - side)).astype(int)
                picture[top : top + side, left : left + side] = colour
        return picture

    return draw


def extract(path, extractor):
    """One video's appearance, motion and duration."""
    ((_, outcome),) = extraction.extract([extraction.Job(path)], extractor)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def tiny_encoder(folder, family="dinov2", seed=0):
    """A folder as `transformers` saves a "dinov2", "siglip", "siglip2" or "xclip" model."""
    folder = pathlib.Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    tower = {"hidden_size": WIDTH, "num_hidden_layers": LAYERS, "num_attention_heads": HEADS}
    tower["patch_size"] = PATCH
    square = {"height": SIDE, "width": SIDE}
    if family == "dinov2":
        shapes, config = _dinov2_shapes(), tower
        sizes = {"size": {"shortest_edge": SIDE}, "crop_size": square}
    elif family == "xclip":
        vision = tower | {"image_size": SIDE, "num_frames": FRAMES}
        config = {"vision_config": vision, "text_config": tower, "projection_dim": WIDTH}
        shapes, sizes = _xclip_shapes(), {"size": SIDE, "resample": 2}
        _write_tokenizer(folder / "tokenizer.json", end=len(WORDS))
    else:
        shapes = _siglip_shapes()
        config = {"model_type": "siglip", "vision_config": tower, "text_config": tower}
        sizes = {"size": square}
        _write_tokenizer(folder / "tokenizer.json", end=1, pads=family == "siglip2")
    generator, weights = np.random.default_rng(seed), {}
    for name, shape in shapes.items():
        spread = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.2
        centre = len(shape) == 1 and name.endswith(("weight", "lambda1"))
        weights[name] = generator.normal(centre, spread, shape).astype(np.float32)
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": family, **config}))
    colours = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.25, 0.3]}
    (folder / "preprocessor_config.json").write_text(json.dumps(sizes | colours))
    return folder


def _layers(prefix, dense=(), norms=(), mlp=False):
    weights = dict.fromkeys(dense, (WIDTH, WIDTH)) | dict.fromkeys(norms, (WIDTH,))
    if mlp:
        weights |= {"mlp.fc1": (HIDDEN, WIDTH), "mlp.fc2": (WIDTH, HIDDEN)}
    shapes = {f"{prefix}{name}.weight": shape for name, shape in weights.items()}
    return shapes | {f"{prefix}{name}.bias": shape[:1] for name, shape in weights.items()}


def _dinov2_shapes():
    shapes = _layers("", norms=["layernorm"]) | {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + (SIDE // PATCH) ** 2, WIDTH),
        "embeddings.patch_embeddings.projection.weight": (WIDTH, 3, PATCH, PATCH),
        "embeddings.patch_embeddings.projection.bias": (WIDTH,),
    }
    dense = [f"attention.attention.{key}" for key in ("query", "key", "value")]
    for prefix in (f"encoder.layer.{index}." for index in range(LAYERS)):
        shapes |= _layers(prefix, [*dense, "attention.output.dense"], ["norm1", "norm2"], True)
        shapes |= {f"{prefix}layer_scale{branch}.lambda1": (WIDTH,) for branch in (1, 2)}
    return shapes


def _siglip_shapes():
    shapes = {
        "vision_model.embeddings.patch_embedding.weight": (WIDTH, 3, PATCH, PATCH),
        "vision_model.embeddings.patch_embedding.bias": (WIDTH,),
        "vision_model.embeddings.position_embedding.weight": ((SIDE // PATCH) ** 2, WIDTH),
        "vision_model.head.probe": (1, 1, WIDTH),
        "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
        "text_model.embeddings.token_embedding.weight": (len(WORDS), WIDTH),
        "text_model.embeddings.position_embedding.weight": (POSITIONS, WIDTH),
    }
    shapes |= _layers("vision_model.", norms=["post_layernorm"])
    shapes |= _layers("vision_model.head.", ["attention.out_proj"], ["layernorm"], True)
    return shapes | _layers("text_model.", ["head"], ["final_layer_norm"]) | _clip_blocks()


def _xclip_shapes():
    shapes = {
        "vision_model.embeddings.patch_embedding.weight": (WIDTH, 3, PATCH, PATCH),
        "vision_model.embeddings.class_embedding": (WIDTH,),
        "vision_model.embeddings.position_embedding.weight": (1 + (SIDE // PATCH) ** 2, WIDTH),
        "visual_projection.weight": (WIDTH, WIDTH),
        "text_model.embeddings.token_embedding.weight": (len(WORDS) + 1, WIDTH),
        "text_model.embeddings.position_embedding.weight": (POSITIONS, WIDTH),
        "text_projection.weight": (WIDTH, WIDTH),
    }
    shapes |= _layers("vision_model.", norms=["pre_layernorm", "post_layernorm"])
    dense = ["message_fc", *(f"message_attn.{key}_proj" for key in ("q", "k", "v", "out"))]
    for index in range(LAYERS):
        shapes |= _layers(f"vision_model.encoder.layers.{index}.", dense, ["message_ln"])
    return shapes | _layers("text_model.", norms=["final_layer_norm"]) | _clip_blocks()


def _clip_blocks():
    shapes = {}
    dense = [f"self_attn.{key}_proj" for key in ("q", "k", "v", "out")]
    for tower in ("vision_model", "text_model"):
        for index in range(LAYERS):
            prefix = f"{tower}.encoder.layers.{index}."
            shapes |= _layers(prefix, dense, ["layer_norm1", "layer_norm2"], True)
    return shapes


def _write_tokenizer(path, end, pads=False):
    sentence = [
        {"Sequence": {"id": "A", "type_id": 0}},
        {"SpecialToken": {"id": "</s>", "type_id": 0}},
    ]
    content = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": sentence,
            "pair": [*sentence, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {"</s>": {"id": "</s>", "ids": [end], "tokens": ["</s>"]}},
        },
        "model": {
            "type": "WordLevel",
            "vocab": {word: index for index, word in enumerate(WORDS)} | {"</s>": end},
            "unk_token": "<unk>",
        },
    }
    if pads:
        content["padding"] = {"strategy": {"Fixed": POSITIONS}, "direction": "Right", "pad_id": 0}
        content["padding"] |= {"pad_to_multiple_of": None, "pad_type_id": 0, "pad_token": "<pad>"}
    path.write_text(json.dumps(content))
