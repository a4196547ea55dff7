"""The command line: parsing, signals and exit codes."""

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import Any

import tyro

import jaxseg
from jaxseg.cli.flags import COMMANDS, Train
from jaxseg.config import Config, starting_point
from jaxseg.errors import JaxsegError, unknown
from jaxseg.files import discard_output


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit code."""
    received = signal.SIGINT

    def stop(number: int, _: FrameType | None) -> None:
        nonlocal received
        received = signal.Signals(number)
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, stop)
    try:
        _parse(list(sys.argv[1:] if arguments is None else arguments))()
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`, which is no error to explain
        discard_output(sys.stdout)
        return 1
    except (JaxsegError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print(f"\nStopped. {interrupt}".rstrip(), file=sys.stderr)
        return 128 + received
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0


def _parse(arguments: list[str]) -> Any:
    name, *flags = arguments or ["--help"]
    if name in ("-h", "--help"):
        return lambda: print(_overview())
    if name == "--version":
        return lambda: print(f"jaxseg {jaxseg.__version__}")
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    if name == "train":  # a saved setting may be on, so each switch comes with its opposite
        return tyro.cli(Train, prog="jaxseg train", args=flags, default=Train(**vars(_saved_settings(flags))))
    return tyro.cli(COMMANDS[name], prog=f"jaxseg {name}", args=flags, config=(tyro.conf.FlagCreatePairsOff,))


def _saved_settings(flags: list[str]) -> Config:
    """The defaults of the other flags depend on these three, so they are read first."""
    parser = argparse.ArgumentParser("jaxseg train", add_help=False, allow_abbrev=False)
    parser.add_argument("--config", type=Path)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--resume", action="store_true")
    known, _ = parser.parse_known_args(flags)
    return starting_point(known.config, known.out, known.resume)


def _overview() -> str:
    lines = [f"  {name:10}{str(command.__doc__).partition('. ')[0].rstrip('.')}" for name, command in COMMANDS.items()]
    return "\n".join(["usage: jaxseg COMMAND [--help]", "", *lines])
