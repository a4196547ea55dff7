"""The training state after the last finished epoch, kept with Orbax."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from jaxseg.errors import JaxsegError
from jaxseg.training.averaging import Average
from jaxseg.training.steps import State

History = list[dict[str, Any]]


class Progress(NamedTuple):
    """What the host knows after an epoch."""

    history: History
    false_alarms: list[list[int]]  # the places that the next epoch draws again


def save(folder: Path, state: State, progress: Progress) -> None:
    """The checkpoint before is deleted only once this one is whole."""
    import orbax.checkpoint as ocp

    items = ocp.args.Composite(
        state=ocp.args.StandardSave(_arrays(state)),
        history=ocp.args.JsonSave(progress.history),
        progress=ocp.args.JsonSave({"step": int(state.step), "false_alarms": progress.false_alarms}),
        **({"average": ocp.args.StandardSave(_average(state))} if state.average else {}),
    )
    try:
        with _manager(folder) as manager:
            manager.save(len(progress.history), args=items)
    except ValueError as error:  # how TensorStore reports a failed write
        raise OSError(f"The checkpoint could not be written: {str(error).split(' [')[0]}") from error


def latest(folder: Path) -> int:
    """The epoch of the checkpoint, or 0. Orbax names one by its bare number only once it is whole."""
    return max((int(path.name) for path in folder.glob("*") if path.name.isdigit()), default=0)


def restore(folder: Path, like: State) -> tuple[State, Progress] | None:
    """The latest checkpoint, if there is one."""
    if not (epoch := latest(folder)):
        return None
    import orbax.checkpoint as ocp

    items = {"state": ocp.args.StandardRestore(_arrays(like)), "history": ocp.args.JsonRestore()}
    if has_progress := (folder / str(epoch) / "progress").exists():  # runs of format 1 and 2 have none
        items["progress"] = ocp.args.JsonRestore()
    if has_average := like.average and (folder / str(epoch) / "average").exists():
        items["average"] = ocp.args.StandardRestore(_average(like))
    with _manager(folder) as manager:
        try:
            saved = manager.restore(None, args=ocp.args.Composite(**items))
        except (OSError, ValueError, KeyError) as error:
            raise JaxsegError(
                f"The checkpoint in {folder} is damaged. Restore it, or start a new run with --weights {folder.parent}."
            ) from error
    state = like._replace(**saved["state"])
    if like.average:
        state = state._replace(average=Average(**saved["average"]) if has_average else Average.of(state.variables))
    progress = (
        saved["progress"] if has_progress else {"step": optax.tree.get(state.optimiser, "count"), "false_alarms": []}
    )
    return state._replace(step=np.int32(progress["step"])), Progress(saved["history"], progress["false_alarms"])


def _arrays(state: State) -> dict[str, Any]:
    """On the host, which ties a checkpoint to no number of devices. The key follows from the run's seed."""
    return jax.device_get({"variables": state.variables, "optimiser": state.optimiser})


def _average(state: State) -> dict[str, Any]:
    assert state.average
    return jax.tree.map(np.asarray, state.average._asdict())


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
