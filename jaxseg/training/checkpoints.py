"""The training state after the last finished epoch, kept with Orbax."""

from pathlib import Path
from typing import Any

import jax

from jaxseg.errors import JaxsegError
from jaxseg.training.steps import State

History = list[dict[str, Any]]


def save(folder: Path, state: State, history: History) -> None:
    """The checkpoint before is deleted only once this one is whole."""
    import orbax.checkpoint as ocp

    # Host arrays tie a checkpoint to no number of devices.
    arrays = ocp.args.StandardSave(jax.device_get(state._asdict()))
    try:
        with _manager(folder) as manager:
            manager.save(len(history), args=ocp.args.Composite(state=arrays, history=ocp.args.JsonSave(history)))
    except ValueError as error:  # how TensorStore reports a failed write
        raise OSError(f"The checkpoint could not be written: {str(error).split(' [')[0]}") from error


def latest(folder: Path) -> int:
    """The epoch of the checkpoint, or 0. Orbax names one by its bare number only once it is whole."""
    return max((int(path.name) for path in folder.glob("*") if path.name.isdigit()), default=0)


def restore(folder: Path, like: State) -> tuple[State, History] | None:
    """The latest checkpoint, if there is one."""
    if not latest(folder):
        return None
    import orbax.checkpoint as ocp

    arrays = ocp.args.StandardRestore(jax.device_get(like._asdict()))
    with _manager(folder) as manager:
        try:
            saved = manager.restore(None, args=ocp.args.Composite(state=arrays, history=ocp.args.JsonRestore()))
        except (OSError, ValueError, KeyError) as error:
            raise JaxsegError(
                f"The checkpoint in {folder} is damaged. Restore it, or start a new run with --weights {folder.parent}."
            ) from error
    return State(**saved["state"]), saved["history"]


def _manager(folder: Path) -> Any:
    import orbax.checkpoint as ocp

    folder.mkdir(exist_ok=True)
    options = ocp.CheckpointManagerOptions(
        max_to_keep=1,
        enable_async_checkpointing=False,
        cleanup_tmp_directories=True,
        create=False,
        multiprocessing_options=ocp.options.MultiprocessingOptions(active_processes={0}),  # the leader saves alone
    )
    return ocp.CheckpointManager(folder.absolute(), options=options)
