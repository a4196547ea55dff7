"""JAX's cache of compiled programs, made to survive a damaged entry and a folder that cannot be written."""

import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

import jax
from jax._src import compilation_cache, lru_cache

_MOST_BYTES, _LEAST_SECONDS = 2**30, 0.2
_CHECKSUM_BYTES = 4
_MARK = "-checked"  # keeps these entries apart from those that JAX reads without a checksum


class CheckedCache(lru_cache.LRUCache):
    """JAX's own warns of a damaged entry in every run, and never replaces it."""

    def get(self, key: str) -> bytes | None:
        with suppress(OSError):
            if (entry := super().get(key + _MARK)) is None:
                return None
            value = entry[_CHECKSUM_BYTES:]
            if entry[:_CHECKSUM_BYTES] == _checksum(value):
                return value
            (self.path / f"{key}{_MARK}-cache").unlink()
        return None

    def put(self, key: str, value: bytes) -> None:
        with suppress(OSError):  # the program is only compiled again next time
            super().put(key + _MARK, _checksum(value) + value)


def keep_programs_in(folder: Path) -> None:
    """Do nothing if the folder cannot be written: JAX needs that even to read from it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return
    # JAX has no setting for the kind of cache.
    compilation_cache.get_file_cache = lambda path: (CheckedCache(path, max_size=_MOST_BYTES), path)
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", _LEAST_SECONDS)


def _checksum(value: bytes) -> bytes:
    return zlib.crc32(value, 1).to_bytes(_CHECKSUM_BYTES)  # from 0, four zero bytes would pass as an entry
