"""glibc's heap: keeping freed memory for the next step, but not much more than a step needs."""

import ctypes
import platform
from contextlib import suppress

import numpy as np

_GLIBC = platform.libc_ver()[0] == "glibc"
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_HUGE_HEAP = 8 * 2**30
_MOST_GROWTH = 1.35


def keep_freed_memory() -> None:
    """XLA frees its large buffers after every call, and faulting them in again costs up to half the time."""
    if _GLIBC:
        for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
        _ask_for_huge_pages()


def _ask_for_huge_pages() -> None:
    """NumPy asks for them under a large array. Untouched and freed, it leaves them to the heap."""
    with suppress(MemoryError):
        np.empty(_HUGE_HEAP, np.uint8)


class HeapTrimmer:
    """Call it after each step. Where memory has grown, it returns the free part of the heap to the system.

    glibc often cannot fit XLA's scratch buffer into the hole that the last one left, and takes new memory for it.
    Trimming after every step would stop that too, but every step would then fault its buffer in again.
    """

    def __init__(self) -> None:
        import psutil

        self._process = psutil.Process()
        self._needed: int | None = 0  # so that the first call returns what compiling took

    def __call__(self) -> None:
        resident = self._process.memory_info().rss
        if self._needed is None:
            self._needed = resident
        elif _GLIBC and resident > _MOST_GROWTH * self._needed:
            ctypes.CDLL(None).malloc_trim(0)
            _ask_for_huge_pages()  # the top of the heap has gone, and its huge pages with it
            self._needed = None
