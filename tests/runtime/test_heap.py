import platform
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np, psutil
from jaxseg.runtime.heap import HeapTrimmer
from jaxseg.runtime.xla import tune_process

tune_process()
trim = HeapTrimmer()
trim(), trim()
for share in (0.1, 2):
    before = psutil.Process().memory_info().rss
    np.ones(int(share * before), np.uint8)
    grown = psutil.Process().memory_info().rss
    trim()
    print((grown - psutil.Process().memory_info().rss) / before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc is told to keep freed memory.")
def test_freed_memory_is_returned_only_when_there_is_much():
    little, much = map(float, subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split())
    assert abs(little) < 0.02 and much > 1.5
