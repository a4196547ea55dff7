"""Check a GPU, offline: the numerical tests, then the speed benchmark, which gets any arguments."""

import subprocess
import sys

from bench import speed
from bench.harness import ROOT

NUMERICAL_TESTS = ("tests/ops", "tests/decoders", "tests/training")


def main() -> int:
    if not speed.has_gpu():
        sys.exit('JAX finds no GPU. Install its GPU build, with pip install ".[cuda]".')
    commands = (["pytest", "--quiet", "--maxprocesses=12", *NUMERICAL_TESTS], ["bench.speed", *sys.argv[1:]])
    return max(subprocess.call([sys.executable, "-m", *command], cwd=ROOT) != 0 for command in commands)


if __name__ == "__main__":
    sys.exit(main())
