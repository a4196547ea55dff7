import os
import subprocess
import sys

import pytest

from jaxseg.runtime.compilation_cache import CheckedCache

# Each call compiles anew or loads from the disk, as the first of a process would.
SCRIPT = """
import jax, numpy
from jaxseg.runtime.xla import cache_dir, tune_process
tune_process()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
for call in range(4):
    for entry in cache_dir().glob("compiled/*-cache") if call == 2 else []:
        entry.write_bytes(entry.read_bytes()[:100])
    events.clear(), jax.clear_caches()
    assert jax.jit(jax.lax.neg)(numpy.float32(1)).item() == -1
    print("loaded" if any(name.endswith("cache_hits") for name in events) else "compiled")
"""


def calls(cache):
    environment = os.environ | {"JAXSEG_CACHE": str(cache), "JAX_PLATFORMS": "cpu"}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    result = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
    return result.stdout.split()


def test_a_damaged_entry_is_replaced_in_silence(tmp_path):
    assert calls(tmp_path) == ["compiled", "loaded", "compiled", "loaded"]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "compiled").touch()  # permissions would not stop root
    assert calls(tmp_path) == ["compiled"] * 4


@pytest.mark.parametrize("damage", [lambda _: b"", lambda _: bytes(4), lambda entry: entry[:-1] + b"?"])
def test_any_damage_is_noticed(tmp_path, damage):
    cache = CheckedCache(str(tmp_path), max_size=1000)
    cache.put("key", b"program")
    (entry,) = tmp_path.glob("*-cache")
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.get("key") is None and not entry.exists()


def test_a_cache_that_fails_later_only_misses(tmp_path):
    cache = CheckedCache(str(tmp_path), max_size=1000)
    (tmp_path / ".lockfile").mkdir()
    cache.put("key", b"program")
    assert cache.get("key") is None
