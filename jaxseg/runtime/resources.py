"""How many cores this process may use. Free of JAX, so that reading data can ask too."""

import os


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
