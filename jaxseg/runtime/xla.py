"""Process-wide settings that make XLA fast on a CPU. Training and loading apply them; importing does not."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import jax

from jaxseg.runtime import accelerator
from jaxseg.runtime.cache import cache_dir
from jaxseg.runtime.heap import keep_freed_memory
from jaxseg.runtime.resources import cores

_MOST_CPU_DEVICES = 16
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 1,  # runs as fast as the default, and compiles in two thirds of the time
    "xla_cpu_copy_insertion_use_region_analysis": True,  # or the weights are copied before they are updated
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # uses results while they are in the cache
}


@cache
def tune_process() -> None:
    """Keep freed memory, cache compiled programs, and make each core a device. The user's own settings win."""
    if os.environ.get("JAXSEG_TUNE") == "0":
        return
    keep_freed_memory()
    if not jax.config.values["jax_compilation_cache_dir"]:
        with suppress(ImportError):  # it builds on JAX's private modules, and we only start slower without it
            from jaxseg.runtime.compilation_cache import keep_programs_in

            keep_programs_in(cache_dir() / "compiled")
    os.environ.setdefault("PJRT_NPROC", str(cores()))  # XLA's own pools would have a thread for each of the host's
    chosen = jax.config.values["jax_num_cpu_devices"] > 0 or "device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen:
        with suppress(RuntimeError):  # JAX has already started, with one device
            jax.config.update("jax_num_cpu_devices", min(cores(), _MOST_CPU_DEVICES))


def compiled(function: Callable[..., Any], **options: Any) -> jax.stages.Wrapped:
    """`jax.jit` for a whole program."""
    accelerator.hold_to(accelerator.precision())
    return jax.jit(function, compiler_options=cpu_options() if jax.default_backend() == "cpu" else None, **options)


@cache
def cpu_options() -> dict[str, Any]:
    """Those of our options that this XLA knows. It promises to keep none, and we only run slower without them."""
    if _accepts(_CPU_OPTIONS):
        return _CPU_OPTIONS
    return {name: value for name, value in _CPU_OPTIONS.items() if _accepts({name: value})}


def _accepts(options: dict[str, Any]) -> bool:
    try:
        jax.jit(lambda: None, compiler_options=options).lower().compile()
    except (jax.errors.JaxRuntimeError, ValueError):
        return False
    return True
