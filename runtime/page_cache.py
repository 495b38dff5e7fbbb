"""Linux's read that fails with `BlockingIOError` where it would wait for the disk."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress

Read = Callable[[int, bytearray, int], int]  # Takes a descriptor, a buffer and a position.

_RWF_NOWAIT = 8


def _by_python(descriptor: int, buffer: bytearray, position: int) -> int:
    return os.preadv(descriptor, [buffer], position, _RWF_NOWAIT)


def _by_libc() -> Read | None:
    """conda-forge's Python is built against a libc without the call, and runs with a newer one."""
    import ctypes
    from ctypes import c_char, c_int, c_int64, c_size_t, c_ssize_t, c_void_p

    if (call := getattr(ctypes.CDLL(None, use_errno=True), "preadv64v2", None)) is None:
        return None
    call.argtypes, call.restype = [c_int, c_void_p, c_int, c_int64, c_int], c_ssize_t
    iovec = c_size_t * 2

    def read(descriptor: int, buffer: bytearray, position: int) -> int:
        vector = iovec(ctypes.addressof(c_char.from_buffer(buffer)), len(buffer))
        if (size := call(descriptor, vector, 1, position, _RWF_NOWAIT)) < 0:
            raise OSError(code := ctypes.get_errno(), os.strerror(code))
        return size

    return read


read_if_cached: Read | None = None
if hasattr(os, "RWF_NOWAIT"):
    read_if_cached = _by_python
elif sys.platform == "linux" and hasattr(os, "preadv"):
    with suppress(ImportError):  # A Python built without libffi has no ctypes.
        read_if_cached = _by_libc()
