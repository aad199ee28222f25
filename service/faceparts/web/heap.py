"""How a worker's freed memory is kept for the next photo, or given back."""

import ctypes
import platform

from faceparts.limits import MEBIBYTE

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def tune() -> None:
    """Left alone, glibc keeps for each thread as much as the largest photos have needed."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, 1)
        # Larger blocks go straight back to the system. Smaller ones serve every usual photo, and
        # to fault their pages in anew each time would add about a sixth to its cost.
        mallopt(M_MMAP_THRESHOLD, 8 * MEBIBYTE)
        mallopt(M_TRIM_THRESHOLD, 64 * MEBIBYTE)
