"""Several processes as one job, in which process 0 leads and tells the others what to do.

Messages pass through the coordinator's key-value store, as data and never as code. A process may wait there for
any length of time, whereas a collective operation on CPUs gives up after half an hour.
"""

import itertools
import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from jaxseg.errors import JaxsegError
from jaxseg.runtime import accelerator, launchers

_SHUTDOWN_SECONDS = 30  # that a process waits for the others as it exits
_WAIT_MILLISECONDS = 5000  # at a time, so that signals are heard
_BROADCASTS, _REPLIES = "jaxseg/broadcasts", "jaxseg/replies"

_exchanges = itertools.count()  # every process takes part in each, so all count alike


def join(coordinator: str, count: int | None, index: int | None) -> None:
    """Wait for the other processes. What is not given, "auto" included, comes from Slurm or Open MPI."""
    if jax.distributed.is_initialized():
        return
    settings: dict[str, Any] = _address(coordinator) | {"num_processes": count, "process_id": index}
    if launch := launchers.launch():
        settings["num_processes"] = count or launch.count
        settings["process_id"] = launch.index if index is None else index
        settings["local_device_ids"] = None if os.environ.get("JAX_LOCAL_DEVICE_IDS") else launch.gpus()
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    try:
        jax.distributed.initialize(**settings, shutdown_timeout_seconds=_SHUTDOWN_SECONDS)
    except (RuntimeError, ValueError) as error:
        raise JaxsegError(
            f"The processes cannot be joined: {error}\nOutside Slurm and Open MPI, give --coordinator HOST:PORT, "
            "--processes and --process-id. From Python, train before anything else uses JAX."
        ) from error


def compile_together() -> None:
    """On GPUs, stop using the compilation cache, which only the leader writes.

    They divide the autotuning of a program among them, so one that found it cached would leave the others waiting.
    """
    if accelerator.present():
        jax.config.update("jax_enable_compilation_cache", False)
        reset_cache()


def broadcast(message: object, kind: Any) -> Any:
    """The leader's `message`, of `kind`, in every process. The leader does not wait for the others."""
    key = f"{_BROADCASTS}/{next(_exchanges)}"
    if jax.process_index():
        return _receive(key, kind)
    _send(key, message)
    return message


def gather(message: object, kind: Any) -> list[Any]:
    """In the leader, each process's `message` in order. The others get nothing, and do not wait."""
    key = f"{_REPLIES}/{next(_exchanges)}"
    if index := jax.process_index():
        _send(f"{key}/{index}", message)
        return []
    replies = [_receive(f"{key}/{index}", kind) for index in range(1, jax.process_count())]
    for all_read in (key, _BROADCASTS):
        _store().key_value_delete(all_read)
    return [message, *replies]


def wait_for_all() -> None:
    gather(None, None)
    broadcast(None, None)


def _address(coordinator: str) -> dict[str, Any]:
    """The arguments with which JAX finds process 0."""
    if coordinator != "auto":
        if not (address := re.fullmatch(r".+:(\d+)", coordinator)) or not 0 < int(address[1]) < 2**16:
            raise JaxsegError(f"--coordinator is {coordinator}. Give auto, or a host and a port, such as node0:29500.")
        return {"coordinator_address": coordinator}
    if not launchers.is_open_mpi_5() or os.environ.get("JAX_COORDINATOR_ADDRESS"):
        return {}
    if not find_spec("mpi4py"):
        raise JaxsegError(
            "Open MPI 5 does not say where process 0 runs. Give --coordinator HOST:PORT, or install mpi4py."
        )
    return {"cluster_detection_method": "mpi4py"}


def _store() -> Any:
    from jax._src.distributed import global_state  # JAX has no public name for it

    return global_state.client


def _send(key: str, message: object) -> None:
    _store().key_value_set_bytes(key, msgspec.msgpack.encode(message, enc_hook=_as_plain_data))


def _receive(key: str, kind: Any) -> Any:
    """If the sender has died, JAX ends this process."""
    while True:
        try:
            data = _store().blocking_key_value_get_bytes(key, _WAIT_MILLISECONDS)
        except jax.errors.JaxRuntimeError as error:
            if "DEADLINE_EXCEEDED" not in str(error):
                raise
        else:
            return msgspec.msgpack.decode(data, type=kind, dec_hook=_from_plain_data)


def _as_plain_data(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tobytes(), value.dtype.str, value.shape
    return value.item() if isinstance(value, np.generic) else os.fspath(value)


def _from_plain_data(kind: type, value: Any) -> Any:
    if kind is np.ndarray:
        data, dtype, shape = value
        return np.frombuffer(data, dtype).reshape(shape).copy()
    return Path(value)
