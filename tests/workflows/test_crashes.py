"""Real processes that are killed, stopped and starved of disk."""

import os
import random
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import jaxseg
from jaxseg.run_folder import Run
from tests.tiny import patients

EPOCHS = 14


def start(*arguments):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C, and so would its child
    command = [sys.executable, "-m", "jaxseg.run", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"})


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.001)


def kill_at_random(process, folder):
    time.sleep(random.Random(folder.name + str(len(Run(folder).history))).uniform(0, 0.25))
    process.kill()
    return -signal.SIGKILL, ""


def kill_during_a_save(process, folder):
    wait_for(lambda: any(folder.glob("checkpoints/*tmp*")), process)
    process.kill()
    return -signal.SIGKILL, ""


def fill_the_disk(process, _):
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
    return 1, "--resume"


def press_ctrl_c_during_a_save(process, folder):
    wait_for(lambda: any(folder.glob("checkpoints/*tmp*")), process)
    process.send_signal(signal.SIGINT)
    return 130, "Continue with: jaxseg train --resume"


def terminate(process, _):
    process.terminate()
    return 143, "Continue with: jaxseg train --resume"


@pytest.mark.skipif(sys.platform != "linux", reason="Limiting another process's files needs prlimit.")
def test_a_run_survives_every_disaster_and_ends_as_an_unbroken_one(tmp_path):
    flags = ["--model", "unet_1x4", "--data", patients(tmp_path / "data"), "--size", 16, "--epochs", EPOCHS]
    with start(*flags, "--out", tmp_path / "whole") as process:
        assert process.wait() == 0, process.stderr.read()
    whole, broken = Run(tmp_path / "whole"), Run(tmp_path / "broken")

    for disaster in (
        kill_at_random,
        kill_during_a_save,
        fill_the_disk,
        press_ctrl_c_during_a_save,
        kill_at_random,
        terminate,
    ):
        with start(*flags, "--out", broken.folder, "--resume") as process:
            said = next((line for line in process.stderr if line.startswith("epoch")), "no epoch finished")
            finished = int(said.split()[1].split("/")[0])
            code, advice = disaster(process, broken.folder)
            said = process.stderr.read()
        assert process.returncode == code and advice in said and "Traceback" not in said, said
        assert len(broken.history) >= finished

    with start("--resume", "--out", broken.folder) as process:
        assert process.wait() == 0, process.stderr.read()
    np.testing.assert_equal(jaxseg.load(broken).variables, jaxseg.load(whole).variables)
    assert [row | {"seconds": 0} for row in broken.history] == [row | {"seconds": 0} for row in whole.history]
    assert broken.metrics == whole.metrics
    assert [path.name for path in (broken.folder / "checkpoints").iterdir()] == [str(EPOCHS)]
    assert not list(broken.folder.glob(".partial*"))
