"""From an encoder's name to its variables."""

from pathlib import Path
from typing import NamedTuple

from jaxseg.encoders import ENCODERS, VGG
from jaxseg.errors import JaxsegError, unknown
from jaxseg.pretrained.channels import adapt
from jaxseg.pretrained.convert import Variables, convert, from_torch, timm_layout
from jaxseg.pretrained.hub import fetch
from jaxseg.pretrained.keras import keras_layout, read_keras
from jaxseg.pretrained.normalisation import CAFFE, Normalisation
from jaxseg.pretrained.sources import SOURCES
from jaxseg.pretrained.tensors import read_tensors


class Pretrained(NamedTuple):
    """{"params": ..., "batch_stats": ...} as NumPy arrays, and the input scaling they expect."""

    variables: Variables
    normalisation: Normalisation


def load_encoder(name: str, weights: str | Path = "imagenet", *, channels: int = 3) -> Pretrained:
    """Weights for `ENCODERS[name]()`. Anything missing, extra or corrupt is an error.

    Args:
        name: a key of `SOURCES`.
        weights: "imagenet" to download them once, or a file: timm's model.safetensors, a copy of
            the cached file or, for VGG, a Keras .h5.
        channels: how many channels the images have.
    """
    if name not in SOURCES:
        raise unknown("pretrained encoder", name, SOURCES)
    if channels < 1:
        raise JaxsegError(f"An image needs at least one channel, not {channels}.")
    source = SOURCES[name]
    if weights == "imagenet":
        complaint = f"{source.repository} does not fit {name}. Pass a file that does with --weights FILE."
        variables = convert(from_torch(fetch(source)), timm_layout(ENCODERS[name]()), complaint)
        rgb = Pretrained(variables, source.normalisation)
    else:
        try:
            rgb = _load_file(name, Path(weights).expanduser())
        except JaxsegError as error:
            remedy = f"For --weights FILE, use the model.safetensors of huggingface.co/{source.repository}."
            raise JaxsegError(f"{error}\n{remedy}") from error
    return rgb if channels == 3 else Pretrained(*adapt(*rgb, source.stem, channels))


def _load_file(name: str, path: Path) -> Pretrained:
    source, encoder, suffix = SOURCES[name], ENCODERS[name](), path.suffix.lower()
    complaint = f"{path} does not hold the weights of {name}."
    if not path.is_file():
        raise JaxsegError(f"There is no weights file {path}.")
    if suffix in (".pt", ".pth", ".bin", ".pkl", ".ckpt"):
        raise JaxsegError(f"{path} is not opened: such files are pickles, which can run code.")
    if suffix in (".h5", ".hdf5"):
        if not isinstance(encoder, VGG):
            raise JaxsegError(f"{path}: Keras files are read for vgg16 and vgg19, not for {name}.")
        layout = keras_layout(encoder)
        return Pretrained(convert(read_keras(path, layout), layout, complaint), CAFFE)
    tensors, _ = read_tensors(path, source.keeps)
    return Pretrained(convert(from_torch(tensors), timm_layout(encoder), complaint), source.normalisation)
