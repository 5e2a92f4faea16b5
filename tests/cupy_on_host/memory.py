"""Device memory, as blocks of host memory."""

import bisect
import threading

import numpy as np

CAPACITY = 4 << 30
_blocks = {}  # address: bytes
_starts = []  # the same addresses, sorted
_lock = threading.RLock()  # the garbage collector may free a block in the middle of a call


def malloc(size, flags=0):
    block = np.full(max(size, 1), 0xFF, np.uint8)
    with _lock:
        _blocks[block.ctypes.data] = block
        bisect.insort(_starts, block.ctypes.data)
    return block.ctypes.data


def free(address):
    if address:
        with _lock:
            _starts.remove(address)
            _blocks.pop(address).fill(0xFF)  # a graph may still point here


def free_and_total():
    return CAPACITY - sum(block.size for block in list(_blocks.values())), CAPACITY


def view(address, shape, dtype, strides=None):
    """Device memory as a NumPy array. It raises if the array leaves its allocation."""
    if 0 in shape:
        return np.empty(shape, dtype)
    with _lock:
        start = _starts[bisect.bisect(_starts, address) - 1]
        block = _blocks[start]
    if not start <= address < start + block.size:
        raise RuntimeError(f"cudaErrorIllegalAddress: {address:#x} is not device memory")
    return np.ndarray(shape, dtype, block, address - start, strides)
