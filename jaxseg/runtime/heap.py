"""Keeping resident memory near what a step needs."""

import ctypes
import platform

_MOST_GROWTH = 1.35


class HeapTrimmer:
    """Call it after each step. Where memory has grown, it returns the free part of the heap to the system.

    glibc often cannot fit XLA's scratch buffer into the hole that the last one left, and takes new memory for it.
    Trimming after every step would stop that too, but every step would then fault its buffer in again.
    """

    def __init__(self) -> None:
        import psutil

        self._process, self._glibc = psutil.Process(), platform.libc_ver()[0] == "glibc"
        self._needed: int | None = 0  # so that the first call returns what compiling took

    def __call__(self) -> None:
        resident = self._process.memory_info().rss
        if self._needed is None:
            self._needed = resident
        elif self._glibc and resident > _MOST_GROWTH * self._needed:
            ctypes.CDLL(None).malloc_trim(0)
            self._needed = None
