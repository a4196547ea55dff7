"""Two real processes on loopback, against one."""

import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxseg
from jaxseg.run_folder import Run
from jaxseg.training.data_parallel import DataParallel
from tests.arrays import assert_close
from tests.tiny import patients

# Batch norm, augmentation and random patches, with an uneven last batch and a falling rate.
SETTINGS = {"model": "unet_tiny", "size": 16, "patches": True, "batch_size": 20, "augment": 1, "learning_rate": 1e-3}
SETTINGS |= {"epsilon": 1e-3}  # or Adam would magnify the rounding of gradients that are truly zero
MAIN = """
import os, sys, jaxseg.cli, jaxseg.data.survey, jaxseg.training.sampler, jaxseg.training.store, tests.tiny
jaxseg.register_encoder("tiny", tests.tiny.Tiny)
read, counts = jaxseg.training.sampler.Sampler.read, set()
def counted(*arguments, **options):
    counts.add(len((batch := read(*arguments, **options))[0]))
    return batch
jaxseg.training.sampler.Sampler.read = counted
build, prepared = jaxseg.training.store.SliceStore.build, []
jaxseg.training.store.SliceStore.build = lambda records, *rest: prepared.extend(records) or build(records, *rest)
read_all, checked = jaxseg.data.survey.read_all, []
jaxseg.data.survey.read_all = lambda records: checked.extend(records) or read_all(records)
exec(os.environ["BEFORE"])
code = jaxseg.cli.main(sys.argv[1:])
print("\\nchecked", len(checked), "prepared", len(prepared))
print("\\nread", max(counts, default=0))
sys.exit(code)
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return patients(tmp_path_factory.mktemp("data"))


def launch(devices, data, out, before=("", ""), **settings):
    """(exit code, output, errors) of each process. Only the first is told where the data are."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), "JAX_COORDINATOR_BIND_ADDRESS": address}
    running = []
    for index, own in enumerate([SETTINGS | settings | {"data": data, "out": out}, {}]):
        flags = own | {"coordinator": address, "processes": 2, "process_id": index}
        words = [f"--{name.replace('_', '-')}" + f"={value}" * (value is not True) for name, value in flags.items()]
        environment["BEFORE"] = before[index]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": os.environ | environment}
        running.append(subprocess.Popen([sys.executable, "-c", MAIN, "train", *words], **options))
    try:
        said = [running[0].communicate(timeout=120)]
        print(*said[0])  # in case the other is left waiting
        said.append(running[1].communicate(timeout=10))
    finally:
        for process in running:
            process.kill()
    return [(process.returncode, *streams) for process, streams in zip(running, said, strict=True)]


def test_a_run_passes_between_one_device_and_two_processes_as_if_it_had_stayed(tiny, data, tmp_path, monkeypatch):
    monkeypatch.setattr(DataParallel, "choose", lambda *_: DataParallel(jax.devices()[:1]))
    alone = jaxseg.train(data=data, out=tmp_path / "alone", epochs=4, **SETTINGS)
    moved = jaxseg.train(data=data, out=tmp_path / "moved", epochs=1, **SETTINGS)
    leader, follower = launch(2, data, moved.folder, epochs=3, resume=True)
    assert leader[0] == follower[0] == 0, (leader, follower)
    assert "on 4 of 4 devices" in leader[2] and "epoch" not in follower[2]
    assert leader[1].endswith("read 10\n") and follower[1].endswith("read 10\n")
    assert "checked 15 prepared 13\n" in leader[1] and "checked 15 prepared 14\n" in follower[1]
    assert len(moved.history) == 3 and "coordinator" not in (moved.folder / "config.toml").read_text()
    assert {path.name for path in moved.folder.iterdir()} == {path.name for path in alone.folder.iterdir()}

    jaxseg.train(out=moved.folder, resume=True, epochs=4)
    for column in ("train_loss", "val_loss"):
        np.testing.assert_allclose(*([row[column] for row in run.history] for run in (moved, alone)), rtol=1e-4)
    assert_close(jaxseg.load(moved).variables, jaxseg.load(alone).variables, 1e-3)


def test_the_leader_keeps_the_time_and_reads_what_another_cannot(data, tmp_path):
    blind = "import pathlib; exists = pathlib.Path.exists; "
    blind += "pathlib.Path.exists = lambda path: path.suffix != '.png' and exists(path)"
    run = Run(tmp_path / "run")
    leader, follower = launch(1, data, run.folder, ("", blind), minutes=0.03, decay=0.5, augment=0)
    assert leader[0] == follower[0] == 0, (leader, follower)
    assert "checked 30 prepared 27\n" in leader[1] and "checked 0 prepared 0\n" in follower[1]
    assert run.config.steps > 1 and "dice" in run.metrics["test"]


def test_the_others_outwait_a_collectives_timeout_and_end_with_the_leaders_error(data, tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_collective_timeout_seconds=1")
    slow = "import time, jaxseg.commands.train as train; lead = train._lead; "
    slow += "train._lead = lambda *arguments: time.sleep(2) or lead(*arguments)"
    impatient = "import jaxseg.runtime.processes as processes; processes._WAIT_MILLISECONDS = 200"
    for code, _, errors in launch(1, data, tmp_path / "run", (slow, impatient), batch_size=3):
        assert code == 1 and "2 processes cannot share batches of 3" in errors and "Traceback" not in errors
