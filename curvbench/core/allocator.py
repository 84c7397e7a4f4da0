"""A setting of the C library's allocator, for loops that make the same arrays again and again."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Else glibc returns each step's arrays to the system, and the next step faults them in."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**29)
        libc.mallopt(mmap_threshold, 2**25)
