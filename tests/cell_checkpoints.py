"""State dicts with the names and layout of the CELL authors' program."""

import numpy as np

from tests.torch_files import state_dict

LAYERS = {
    "co2.rgb": "vAttn",
    "co2.flow": "fAttn",
    "local_gate": "bit_wise_attn.0",
    "global_gate": "channel_conv.0",
    "attention1": "attention.0",
    "attention2": "attention.3",
    "attention3": "attention.5",
    "co2.fusion": "fusion.0",
    "co2.classifier1": "classifier.1",
    "co2.classifier2": "classifier.4",
    "kernel": "weight",
}


def from_oracle(weights):
    """Kernels go from [width, in, out] to Conv1d's [out, in, width], and matrices to [out, in]."""
    tensors = {}
    for name, array in weights.items():
        if name.startswith("co2."):
            for ours, theirs in LAYERS.items():
                name = name.replace(ours, theirs)
            tensors[name] = np.einsum("wio->oiw", array) if array.ndim == 3 else array
    for name in ("query", "key", "value"):
        tensors[f"selfatt.linear_{name[0]}.weight"] = weights[f"cell.{name}"].T
    for name in ("positive", "negative"):
        rows = np.concatenate(weights[f"cell.{name}"])
        tensors[f"pl_module.{name[:3]}_points"] = rows
        tensors[f"pl_module.Dist.{name[:3]}_centers"] = rows
    idle = ("feat_encoder.0.weight", "feat_encoder.0.bias", "gaussian.mu", "gaussian.sigma")
    return state_dict(tensors | dict.fromkeys(idle, np.zeros(1, "f4")))


def small(classes, stream=8, attention=4, fused=8, seed=0):
    """Random weights for a narrow network."""
    gate = (3, stream, stream)
    consensus = {"local_gate": gate, "global_gate": gate, "attention1": (3, stream, attention)}
    consensus |= {"attention2": (3, attention, attention), "attention3": (1, attention, 1)}
    kernels = {f"{s}.{name}": shape for s in ("rgb", "flow") for name, shape in consensus.items()}
    kernels |= {"fusion": (1, 2 * stream, fused), "classifier1": (3, fused, fused)}
    kernels |= {"classifier2": (1, fused, classes + 1)}
    shapes = {f"co2.{name}.kernel": shape for name, shape in kernels.items()}
    shapes |= {f"co2.{name}.bias": shape[-1:] for name, shape in kernels.items()}
    shapes |= {f"cell.{name}": (fused, fused) for name in ("query", "key", "value")}
    shapes |= {f"cell.{name}": (classes, 2, fused) for name in ("positive", "negative")}
    rng = np.random.default_rng(seed)
    return from_oracle({k: rng.normal(0, 0.4, shape).astype("f4") for k, shape in shapes.items()})
