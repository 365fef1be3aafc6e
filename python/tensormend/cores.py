"""Undoes the binding that OpenMP gives a thread, for what that thread starts.

With OMP_PROC_BIND or OMP_PLACES set, an OpenMP library binds the thread that loads it to one place,
mostly one core. Importing PyTorch does that. Threads and processes inherit the binding.
"""

import ctypes
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")


def places_of(library: ctypes.CDLL) -> Iterator[set[int]]:
    for place in range(library.omp_get_num_places()):
        cores = (ctypes.c_int * library.omp_get_place_num_procs(place))()
        library.omp_get_place_proc_ids(place, cores)
        yield set(cores)


def places() -> list[set[int]]:
    """Those of each OpenMP library that is loaded. Wheels bring their own, under other names."""
    found: list[set[int]] = []
    if not any(name in os.environ for name in BINDING):
        return found
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
    for file in set(re.findall(r" (/(?:.*/)?lib[gi]?omp[^/\n]*)$", maps, re.MULTILINE)):
        # Before OpenMP 4.5 a library does not tell its places.
        with suppress(OSError, AttributeError):
            found += places_of(ctypes.CDLL(file, os.RTLD_NOLOAD))
    return found


@contextmanager
def all_cores() -> Iterator[None]:
    """Within it a bound thread may run on all places. After it the thread is as it was before."""
    before = os.sched_getaffinity(0)
    if before in (known := places()):
        os.sched_setaffinity(0, before.union(*known))
    try:
        yield
    finally:
        if os.sched_getaffinity(0) != before:
            os.sched_setaffinity(0, before)
