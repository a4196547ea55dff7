"""Fetching an encoder's tensors from the Hugging Face hub, once."""

import json
import logging
from http import HTTPStatus
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load

from jaxseg.errors import JaxsegError
from jaxseg.files import remove_partial
from jaxseg.pretrained.sources import Source
from jaxseg.pretrained.tensors import Tensors, digest, read_tensors, write_tensors
from jaxseg.runtime.cache import cache_dir

log = logging.getLogger(__name__)

_LENGTH_BYTES = 8  # A safetensors file is the length of a JSON header, the header, then the values.
_LONGEST_HEADER = 10_000_000
_PIECE_BYTES = 2**24  # A broken connection costs no more than this.
_RETRIES = 3  # over seven seconds, which is how long a machine without a network waits for its error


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
                remove_partial(path)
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
    from huggingface_hub import hf_hub_url
    from huggingface_hub.utils import httpx

    url = hf_hub_url(source.repository, "model.safetensors", revision=source.revision)
    try:
        tensors = _leading_tensors(url, source)
        if source.sha256 not in (digest(tensors), None):
            raise ValueError("the checksum is wrong")
    except (OSError, ValueError, SafetensorError, httpx.HTTPError) as error:
        raise JaxsegError(
            f"Cannot fetch the ImageNet weights {source.repository}: {str(error).rstrip('.')}.\n"
            f"Download {url} where you can and pass it with --weights FILE, or use --weights none."
        ) from error
    if source.sha256 is None:
        log.warning("%s has no pinned checksum: only its names and shapes are checked.", source.repository)
    return tensors


def _leading_tensors(url: str, source: Source) -> Tensors:
    """Read the file only as far as the encoder's last tensor: a tenth of it, for VGG."""
    received = bytearray()
    _extend(received, url, _LENGTH_BYTES)
    start = _LENGTH_BYTES + int.from_bytes(received[:_LENGTH_BYTES], "little")
    if start > _LONGEST_HEADER:
        raise ValueError("the reply is not a safetensors file")
    _extend(received, url, start)
    entries = json.loads(received[_LENGTH_BYTES:start])
    ends = {key: entry["data_offsets"][1] for key, entry in entries.items() if key != "__metadata__"}
    size = max(end for key, end in ends.items() if source.keeps(key))
    log.info("Downloading %s (%.0f MB, %s)", source.repository, size / 1e6, source.licence)
    _extend(received, url, start + size)
    header = json.dumps({key: entries[key] for key, end in ends.items() if end <= size}).encode()
    tensors = load(len(header).to_bytes(_LENGTH_BYTES, "little") + header + memoryview(received)[start : start + size])
    return {key: tensor for key, tensor in tensors.items() if source.keeps(key)}


def _extend(received: bytearray, url: str, length: int) -> None:
    """Fetch more of the file until `received` has its first `length` bytes, with the hub's token and retries."""
    from huggingface_hub import constants
    from huggingface_hub.utils import build_hf_headers, http_backoff

    while (have := len(received)) < length:
        piece = {"Range": f"bytes={have}-{min(length, have + _PIECE_BYTES) - 1}", "Accept-Encoding": "identity"}
        headers = build_hf_headers(library_name="jaxseg", headers=piece)
        reply = http_backoff(
            "GET", url, headers=headers, max_retries=_RETRIES, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT
        )
        if not reply.is_success:
            raise ConnectionError(f"the hub answered {reply.status_code} {reply.reason_phrase}")
        is_piece = reply.status_code == HTTPStatus.PARTIAL_CONTENT  # A mirror may ignore the range and send everything.
        received[have if is_piece else 0 :] = reply.content
        if len(received) <= have:
            raise ConnectionError("the download was cut short")
