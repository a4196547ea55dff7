"""Reading the VGG16 and VGG19 .h5 files of Keras, from version 1 to version 3."""

import re
from pathlib import Path

import numpy as np

from jaxseg.encoders import VGG
from jaxseg.errors import JaxsegError
from jaxseg.pretrained.convert import Layout, timm_layout
from jaxseg.pretrained.tensors import Tensors

_UNUSED = re.compile(r"(^|/)(fc1|fc2|predictions|dense(_\d+)?|optimizer(_weights)?|metrics)/")
_NAMED = re.compile(r"block\d_conv\d(?=/)")
_NUMBERED = re.compile(r"conv2d(?:_(\d+))?/vars/")  # A .weights.h5 file numbers layers and drops their names.


def keras_layout(encoder: VGG) -> Layout:
    """What `read_keras` must find for this encoder.

    >>> keras_layout(VGG())["block2_conv1/bias"]
    (('params', 'stage2', 'conv1', 'bias'), (128,))
    """
    return {
        f"{stage.replace('stage', 'block')}_{layer}/{variable}": ((collection, stage, layer, variable), shape)
        for (collection, stage, layer, variable), shape in timm_layout(encoder).values()
    }


def read_keras(path: Path, layout: Layout) -> Tensors:
    """The file's tensors under the layout's keys, for RGB input. Those that fit no key keep their own."""
    layers = sorted({key.split("/")[0] for key in layout})
    tensors: Tensors = {}
    for stored, tensor in _datasets(path).items():
        key = f"{_layer(stored, layers)}/{'kernel' if tensor.ndim > 1 else 'bias'}"
        tensors[key if key in layout and key not in tensors else stored] = tensor
    first = "block1_conv1/kernel"
    if first in tensors:
        tensors[first] = np.flip(tensors[first], axis=-2)  # It was trained on BGR.
    return tensors


def _layer(stored: str, layers: list[str]) -> str | None:
    if named := _NAMED.search(stored):
        return named[0]
    if (numbered := _NUMBERED.search(stored)) and (index := int(numbered[1] or 0)) < len(layers):
        return layers[index]
    return None


def _datasets(path: Path) -> Tensors:
    import h5py

    found: Tensors = {}

    def collect(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset) and not _UNUSED.search(name):
            found[name] = np.asarray(item)

    try:
        with h5py.File(path, "r") as file:
            file.visititems(collect)
    except (OSError, RuntimeError, KeyError) as error:  # h5py raises all three for a damaged file.
        raise JaxsegError(f"{path} cannot be read as HDF5 ({error}).") from error
    return found
