"""Fetching an encoder's tensors from the Hugging Face hub, once."""

import json
import logging
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load

from jaxseg.errors import JaxsegError
from jaxseg.pretrained.sources import Source
from jaxseg.pretrained.tensors import Tensors, digest, read_tensors, write_tensors
from jaxseg.runtime.cache import cache_dir

log = logging.getLogger(__name__)

_LENGTH_BYTES = 8  # A safetensors file is the length of a JSON header, the header, then the values.
_LONGEST_HEADER = 10_000_000


def cached_path(source: Source) -> Path:
    return cache_dir() / "weights" / f"{Path(source.repository).name}-{source.revision[:12]}.safetensors"


def fetch(source: Source) -> Tensors:
    """The encoder's tensors: from the cache if they are there and intact, or else from the hub."""
    path = cached_path(source)
    if tensors := _intact(path, source):
        return tensors
    from filelock import FileLock

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            # Another process may have fetched them while this one waited.
            if not (tensors := _intact(path, source)):
                if path.exists():
                    log.warning("%s is corrupt and is fetched again.", path)
                write_tensors(path, tensors := _download(source))
    except OSError as error:
        raise JaxsegError(f"Cannot write {path} ({error}). Set JAXSEG_CACHE to another folder.") from error
    return tensors


def _intact(path: Path, source: Source) -> Tensors | None:
    try:
        tensors, checksum = read_tensors(path, source.keeps)
    except JaxsegError:
        return None
    return tensors if checksum and source.sha256 in (checksum, None) else None


def _download(source: Source) -> Tensors:
    from huggingface_hub import constants, hf_hub_url

    url = hf_hub_url(source.repository, "model.safetensors", revision=source.revision)
    try:
        if constants.HF_HUB_OFFLINE:
            raise ConnectionError("HF_HUB_OFFLINE is set")
        tensors = _leading_tensors(url, source, constants.HF_HUB_DOWNLOAD_TIMEOUT)
        if source.sha256 not in (digest(tensors), None):
            raise ValueError("the checksum is wrong")
    except (OSError, ValueError, SafetensorError) as error:
        raise JaxsegError(
            f"Cannot fetch the ImageNet weights {source.repository}: {error}.\n"
            f"Download {url} where you can and pass it with --weights FILE, or use --weights none."
        ) from error
    if source.sha256 is None:
        log.warning("%s has no pinned checksum: only its names and shapes are checked.", source.repository)
    return tensors


def _leading_tensors(url: str, source: Source, timeout: float) -> Tensors:
    """Read the file only as far as the encoder's last tensor: a tenth of it, for VGG."""
    start = _LENGTH_BYTES + int.from_bytes(_first_bytes(url, _LENGTH_BYTES, timeout), "little")
    if start > _LONGEST_HEADER:
        raise ValueError("the reply is not a safetensors file")
    entries = json.loads(_first_bytes(url, start, timeout)[_LENGTH_BYTES:])
    ends = {key: entry["data_offsets"][1] for key, entry in entries.items() if key != "__metadata__"}
    size = max(end for key, end in ends.items() if source.keeps(key))
    log.info("Downloading %s (%.0f MB, %s)", source.repository, size / 1e6, source.licence)
    values = memoryview(_first_bytes(url, start + size, timeout))[start:]
    header = json.dumps({key: entries[key] for key, end in ends.items() if end <= size}).encode()
    tensors = load(len(header).to_bytes(_LENGTH_BYTES, "little") + header + values)
    return {key: tensor for key, tensor in tensors.items() if source.keeps(key)}


def _first_bytes(url: str, count: int, timeout: float) -> bytearray:
    import requests

    headers = {"Range": f"bytes=0-{count - 1}", "Accept-Encoding": "identity"}
    received = bytearray()
    try:
        with requests.get(url, headers=headers, stream=True, timeout=timeout) as reply:
            if not reply.ok:
                raise ConnectionError(f"the hub answered {reply.status_code} {reply.reason}")
            for chunk in reply.iter_content(1 << 20):
                received += chunk[: count - len(received)]
                if len(received) == count:  # A mirror may ignore the range and send everything.
                    return received
    except requests.RequestException as error:
        raise ConnectionError(f"the connection failed ({type(error).__name__})") from error
    raise ConnectionError("the download was cut short")
