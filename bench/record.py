"""Printing figures, and saving them together with the machine and the code that gave them."""

import os
import platform
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psutil

from jaxseg import __version__
from jaxseg.files import write_json


def aligned(lines: Sequence[Sequence[str]]) -> str:
    """Rows of cells as columns of text: the first to the left, the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in lines)


def save(path: Path, figures: dict[str, Any]) -> None:
    write_json(path, {"machine": machine(), **figures})


def machine() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "processor": named[1] if named else platform.processor(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
        "system": platform.platform(),
        "python": platform.python_version(),
        "jaxseg": __version__,
    }
