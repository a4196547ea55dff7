"""Saving an epoch so that a crash at any moment costs at most that epoch.

A better model waits under its epoch's name until the checkpoint is whole, and only then replaces the last.
So the model file is always the best of the epochs that the checkpoint records.
"""

from concurrent.futures import ThreadPoolExecutor

from jaxseg.errors import JaxsegError
from jaxseg.files import write_csv
from jaxseg.inference import model_file
from jaxseg.inference.predictor import Predictor
from jaxseg.run_folder import CHECKPOINTS, HISTORY, Run
from jaxseg.training import checkpoints
from jaxseg.training.steps import State

_WAITING = ".waiting-"


def save_epoch(run: Run, state: State, progress: checkpoints.Progress, best: Predictor | None) -> None:
    def save() -> None:
        if best:
            model_file.write(run.folder / f"{_WAITING}{len(progress.history)}", best)
        checkpoints.save(run.folder / CHECKPOINTS, state, progress)
        settle(run)
        write_csv(run.folder / HISTORY, progress.history)

    # Ctrl-C reaches only the main thread, which then waits here for the save to end.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(save).result()


def settle(run: Run) -> int:
    """Finish or undo a save, and return how many epochs are safe."""
    finished = checkpoints.latest(run.folder / CHECKPOINTS)
    if finished < len(run.history):
        raise JaxsegError(
            f"{run.folder} has lost the checkpoint of epoch {len(run.history)}, so it cannot continue. "
            f"Start a new run from its model with --weights {run.folder}."
        )
    for path in (*run.folder.glob(f"{_WAITING}*"), *run.folder.glob(".partial-*")):
        if path.name == f"{_WAITING}{finished}":
            path.replace(run.folder / model_file.NAME)
        else:
            path.unlink()
    return finished
