"""Argument types that the benchmarks share."""

import argparse
import shutil
from pathlib import Path


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def interpreter(text: str) -> str:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return str(Path(found).absolute())  # not resolved: a virtual environment's python is a link
