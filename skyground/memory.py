"""The allocator's settings for long jobs on a CPU."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
KEPT_BYTES = 1 << 30


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the system, and the next then faults in page by page: a quarter of a step.

    This changes the whole process, so only jobs that own theirs ask for it.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
