"""Several processes as one job, in which process 0 leads and tells the others what to do."""

from typing import Any

import jax
import msgspec
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all

from jaxseg.errors import JaxsegError

_SHUTDOWN_SECONDS = 30  # that a process waits for the others as it exits


def join(coordinator: str, count: int | None, index: int | None) -> None:
    """Wait for the other processes. What is not given, "auto" included, comes from Slurm or Open MPI."""
    if jax.distributed.is_initialized():
        return
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    try:
        jax.distributed.initialize(
            None if coordinator == "auto" else coordinator, count, index, shutdown_timeout_seconds=_SHUTDOWN_SECONDS
        )
    except (RuntimeError, ValueError) as error:
        raise JaxsegError(
            f"The processes cannot be joined: {error}\nOutside Slurm and Open MPI, give --coordinator HOST:PORT, "
            "--processes and --process-id. From Python, train before anything else uses JAX."
        ) from error
    broadcast(None, None)  # the first exchange allows little delay between processes, and later ones much


def broadcast(message: object, kind: Any) -> Any:
    """The leader's `message`, in every process. It travels as data of `kind`, and never as code."""
    data = msgspec.msgpack.encode(None if jax.process_index() else message)
    length = int(broadcast_one_to_all(np.int32(len(data))))
    padded = np.frombuffer(data.ljust(max(1024, 1 << length.bit_length())), np.uint8)  # few lengths, so few programs
    return msgspec.msgpack.decode(broadcast_one_to_all(padded)[:length].astype(np.uint8).tobytes(), type=kind)
