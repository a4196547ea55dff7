"""Named tensors in safetensors files that carry their own checksum."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from jaxseg.errors import JaxsegError
from jaxseg.files import replacing

Tensors = dict[str, np.ndarray]

_CHECKSUM = "jaxseg_sha256"


def digest(tensors: Tensors) -> str:
    """SHA-256 of names, dtypes, shapes and values. It does not depend on how a file lays them out."""
    sha256 = hashlib.sha256()
    for key, tensor in sorted(tensors.items()):
        sha256.update(f"{key} {tensor.dtype} {tensor.shape}".encode())
        sha256.update(tensor.tobytes())
    return sha256.hexdigest()


def write_tensors(path: Path, tensors: Tensors) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, {_CHECKSUM: digest(tensors)}))


def read_tensors(path: Path, keeps: Callable[[str], bool]) -> tuple[Tensors, str | None]:
    """The tensors that `keeps` accepts, and the file's checksum, verified, if `write_tensors` made it."""
    try:
        with safe_open(path, "numpy") as file:
            checksum = (file.metadata() or {}).get(_CHECKSUM)
            # The checksum covers every tensor, wanted or not.
            tensors = {key: file.get_tensor(key) for key in file.offset_keys() if checksum or keeps(key)}
    except (OSError, SafetensorError) as error:
        raise JaxsegError(f"{path} cannot be read as safetensors ({error}).") from error
    if checksum and checksum != digest(tensors):
        raise JaxsegError(f"{path} is corrupt: it does not match its own checksum.")
    return {key: tensor for key, tensor in tensors.items() if keeps(key)}, checksum
