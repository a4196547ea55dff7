"""Training in several processes.

The leader decides all that a lone process would, and writes every output. Each process leaves its share of the prepared
slices in the run folder, reads its rows of each batch from there, and takes each step with the others.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import islice, repeat
from pathlib import Path
from typing import Literal

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all
from msgspec import Struct

from jaxseg.data.case import Record
from jaxseg.errors import JaxsegError
from jaxseg.inference import model_file
from jaxseg.inference.predictor import Predictor
from jaxseg.run_folder import Run
from jaxseg.runtime import accelerator
from jaxseg.runtime.processes import broadcast, compile_together
from jaxseg.training.setup import OwnParts, Part, TrainingPlan, make_trainer
from jaxseg.training.shared_reading import Check, Prepare, Work, can_divide, divide, sharing_surveys
from jaxseg.training.steps import State
from jaxseg.training.store import JoinedStore, SliceStore, read_together
from jaxseg.training.trainer import DivergedError, Measures, Trainer

_RATES_AT_ONCE = 16  # the leader's clock sets them, and passing them on makes the hosts wait


class _Begin(Struct, tag=True):
    folder: str
    precision: str
    plan: TrainingPlan
    parts: dict[str, tuple[list[str], list[list[float]]]]  # each one's files of slices, and its targets


class _Call(Struct, tag=True):
    method: Literal["restore", "compile", "train", "validate"]
    epoch: int = 0
    false_alarms: Sequence[Sequence[int]] = ()


class _End(Struct, tag=True):
    folder: str = ""
    error: str | None = None


_Order = Check | Prepare | _Begin | _Call | _End


class _Leader(Trainer):
    """Has the followers make each call too."""

    def restore(self, state: State) -> None:
        broadcast(_Call("restore"), _Order)
        super().restore(broadcast_one_to_all(state))

    def compile(self) -> None:
        broadcast(_Call("compile"), _Order)
        super().compile()

    def train(
        self, epoch: int, rates: Iterable[float] | None = None, false_alarms: Sequence[Sequence[int]] = ()
    ) -> Measures:
        broadcast(_Call("train", epoch, false_alarms), _Order)
        return super().train(epoch, _shared(repeat(1.0) if rates is None else iter(rates)), false_alarms)

    def validate(self) -> Measures:
        broadcast(_Call("validate"), _Order)
        return super().validate()


def together(lead: Callable[[], Run], own: OwnParts) -> Run:
    """Make the run, or in any process but the first help the one that does."""
    if jax.process_count() == 1:
        return lead()
    compile_together()
    if jax.process_index():
        return _follow(own)
    try:
        with sharing_surveys():
            run = lead()
    except JaxsegError as error:  # after any other, the followers may be in a step. They end when this process does
        broadcast(_End(error=str(error)), _Order)
        raise
    broadcast(_End(str(run.folder.absolute())), _Order)
    return run


@contextmanager
def leading(
    run: Run, plan: TrainingPlan, predictor: Predictor, own: OwnParts, parts: dict[str, tuple[list[Record], np.ndarray]]
) -> Iterator[Trainer]:
    """A trainer in every process, from the cases and targets of training and of validation."""
    folder = run.folder.absolute() / ".shared"
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)  # with what a killed job left
        model_file.write(folder / model_file.NAME, predictor)
        prepared = {
            name: (_prepare(folder, name, records, predictor), targets.tolist())
            for name, (records, targets) in parts.items()
        }
        order = broadcast(_Begin(str(folder), predictor.precision, plan, prepared), _Order)
        train, val = _open_parts(order, stack)
        yield make_trainer(plan, predictor, own, train, val, _Leader)


def _prepare(folder: Path, part: str, records: list[Record], predictor: Predictor) -> list[str]:
    """The names of the files that then hold the cases' slices."""
    preprocessing, labels = predictor.preprocessing, predictor.labels
    if can_divide(records):
        return Prepare(divide(read_together(records, preprocessing)), folder, part, preprocessing, labels).lead()
    with SliceStore.build(records, preprocessing, labels, folder / part):
        return [part]


def _open_parts(order: _Begin, stores: ExitStack) -> list[Part]:
    return [
        (stores.enter_context(JoinedStore(Path(order.folder, name) for name in files)), np.array(targets, np.float32))
        for files, targets in order.parts.values()
    ]


def _follow(own: OwnParts) -> Run:
    with ExitStack() as stores:
        while not isinstance(order := broadcast(None, _Order), _End):
            if isinstance(order, Work):
                order.follow()
            elif isinstance(order, _Begin):
                stores.close()
                trainer = _trainer(order, own, stores)
            else:
                with suppress(DivergedError):  # the leader meets it at the same step, and explains it
                    _obey(trainer, order)
    if order.error:
        raise JaxsegError(order.error)
    return Run(Path(order.folder))


def _trainer(order: _Begin, own: OwnParts, stores: ExitStack) -> Trainer:
    if not (folder := Path(order.folder)).is_dir():
        raise JaxsegError(f"Process {jax.process_index()} cannot see {folder.parent}. Put --out on a shared disk.")
    predictor = replace(model_file.load(folder, model=own.model), precision=order.precision)
    accelerator.hold_to(order.precision)
    train, val = _open_parts(order, stores)
    return make_trainer(order.plan, predictor, own, train, val)


def _obey(trainer: Trainer, call: _Call) -> None:
    match call.method:
        case "restore":
            trainer.restore(broadcast_one_to_all(jax.device_get(trainer.state)))
        case "compile":
            trainer.compile()
        case "train":
            trainer.train(call.epoch, _shared(iter(())), call.false_alarms)
        case "validate":
            trainer.validate()


def _shared(rates: Iterator[float]) -> Iterator[float]:
    """The leader's rates, in every process."""
    while some := broadcast(list(islice(rates, _RATES_AT_ONCE)), list[float]):
        yield from some
