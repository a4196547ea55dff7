import os
import subprocess
import sys


def with_nobody_reading(stream, *arguments):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: pipe}
        return subprocess.run([sys.executable, *arguments], text=True, **streams)


def test_work_goes_on_when_nobody_reads_its_progress():
    script = "from jaxseg.reporting.console import say; say('epoch 1', 'epoch 2'); print('finished')"
    result = with_nobody_reading("stderr", "-c", script)
    assert (result.returncode, result.stdout) == (0, "finished\n")


def test_a_result_that_nobody_reads_ends_the_command_in_silence():
    result = with_nobody_reading("stdout", "-m", "jaxseg", "models")
    assert (result.returncode, result.stderr) == (1, "")
