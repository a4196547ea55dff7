"""The one strict converter from a file's named tensors to an encoder's variables."""

import re
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxseg.encoders import VGG, DenseNet, Encoder
from jaxseg.errors import JaxsegError
from jaxseg.pretrained.tensors import Tensors

Variables = dict[str, Any]
Address = tuple[str, str, str, str]  # collection, stage, layer, variable
Layout = dict[str, tuple[Address, tuple[int, ...]]]  # a file's key -> where it goes, and its shape there

_SUFFIXES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "gamma": "gamma",
    "mean": "running_mean",
    "var": "running_var",
}


def timm_layout(encoder: Encoder) -> Layout:
    """What a timm file must hold for this encoder, found without computing anything.

    >>> timm_layout(VGG())["features.5.weight"]
    (('params', 'stage2', 'conv1', 'kernel'), (3, 3, 64, 128))
    """
    image = jax.ShapeDtypeStruct((1, 32, 32, 3), np.float32)
    shapes = flatten_dict(jax.eval_shape(lambda x: encoder.init(jax.random.key(0), x), image))
    return {_timm_key(encoder, address): (address, value.shape) for address, value in shapes.items()}


def _timm_key(encoder: Encoder, address: Address) -> str:
    _, stage, layer, variable = address
    if isinstance(encoder, VGG):
        # One list holds every convolution, ReLU and pool.
        pools = int(stage.removeprefix("stage")) - 1
        convs = sum(encoder.convs[:pools]) + int(layer.removeprefix("conv")) - 1
        module = f"features.{2 * convs + pools}"
    else:
        # Our underscores are timm's dots, except within names such as conv_stem.
        module = ("features." if isinstance(encoder, DenseNet) else "") + re.sub("(?<!conv)_", ".", layer)
    return f"{module}.{_SUFFIXES[variable]}"


def from_torch(tensors: Tensors) -> Tensors:
    """Turn kernels from PyTorch's (out, in, height, width) to (height, width, in, out). A linear layer's is 1x1."""
    kernels = {key: value[..., None, None] if value.ndim == 2 else value for key, value in tensors.items()}
    return {key: value.transpose(2, 3, 1, 0) if value.ndim == 4 else value for key, value in kernels.items()}


def convert(tensors: Tensors, layout: Layout, complaint: str) -> Variables:
    """Arrange tensors as float32 variables, or raise `complaint` with every key that does not fit."""
    shapes = {key: shape for key, (_, shape) in layout.items()}
    shared = {key: tensors[key] for key in layout if key in tensors}
    faults = {
        "missing": [key for key in layout if key not in tensors],
        "extra": [key for key in tensors if key not in layout],
        "wrong shape": [f"{k} {v.shape} for {shapes[k]}" for k, v in shared.items() if v.shape != shapes[k]],
        "not floats": [key for key, value in shared.items() if not jax.dtypes.issubdtype(value.dtype, np.floating)],
        "not finite": [key for key, value in shared.items() if not np.isfinite(value).all()],
    }
    if lines := [f"{fault} ({len(keys)}): {', '.join(keys)}" for fault, keys in faults.items() if keys]:
        raise JaxsegError("\n  ".join([complaint, *lines]))
    values = {layout[key][0]: np.array(value, np.float32, order="C") for key, value in shared.items()}
    return {"batch_stats": {}, **unflatten_dict(values)}
