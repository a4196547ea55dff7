"""What is done differently where JAX has a GPU."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import jax

from jaxseg.errors import JaxsegError, unknown

_PRECISIONS = ("float32", "bfloat16")
_FIRST_WITH_BFLOAT16 = 8.0  # NVIDIA's compute capability. Older cards emulate it, slowly


def present() -> bool:
    return jax.default_backend() != "cpu"


def precision() -> str:
    """The dtype of a network's computation. Its parameters, statistics and loss are float32 regardless."""
    if chosen := os.environ.get("JAXSEG_PRECISION"):
        if chosen not in _PRECISIONS:
            raise unknown("JAXSEG_PRECISION", chosen, _PRECISIONS)
        return chosen
    device = jax.local_devices()[0]
    too_old = "cuda" in device.client.platform_version and float(device.compute_capability) < _FIRST_WITH_BFLOAT16
    return "bfloat16" if present() and not too_old else "float32"


def hold_to(precision: str) -> None:
    """Keep a GPU from rounding float32 operands to TF32, unless the user has set JAX's own option.

    It holds for the process: a `with` block would miss the convolutions, which are lowered later and on other threads.
    """
    if precision == "float32" and present() and not jax.config.values["jax_default_matmul_precision"]:
        jax.config.update("jax_default_matmul_precision", "highest")


@contextmanager
def explaining_memory(remedy: str) -> Iterator[None]:
    """Turn running out of memory, on the device or the host, into an error that says what to do."""
    try:
        yield
    except (MemoryError, ValueError, jax.errors.JaxRuntimeError) as error:
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error):
            raise JaxsegError(f"Out of memory. {remedy}") from error
        raise
