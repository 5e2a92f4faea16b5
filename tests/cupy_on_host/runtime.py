"""The CUDA runtime, which CuPy's Cython modules reach through a table of C function pointers."""

import ctypes
import itertools
import re
import sys
import traceback
from functools import partial

import numpy as np
from cupy_backends.cuda.api import runtime

from . import memory, streams

_handles = itertools.count(16)


def _copy(target, source, size, kind, stream=0):
    streams.enqueue(stream, partial(ctypes.memmove, target, source, size))


def _set(address, value, size, stream=0):
    streams.enqueue(stream, partial(memory.view(address, (size,), np.uint8).fill, value & 0xFF))


def _free(address):
    if address:
        streams.synchronize()  # as cudaFree does
        memory.free(address)


def nothing(*args):
    return 0


def new_handle(*args):
    return next(_handles)


_ATTRIBUTES = {10: 32, 75: 8}  # the warp size and the compute capability
_RUNTIME = {
    "getDeviceCount": lambda: 1,
    "getDeviceProperties": lambda device: {"name": b"Host memory", "warpSize": 32},
    "deviceGetAttribute": lambda attribute, device: _ATTRIBUTES.get(attribute, 0),
    "driverGetVersion": lambda: 12090,
    "runtimeGetVersion": lambda: 12090,
    "memGetInfo": memory.free_and_total,
    "malloc": memory.malloc,
    "hostAlloc": memory.malloc,
    "free": _free,
    "freeHost": memory.free,
    "memcpy": _copy,
    "memcpyAsync": _copy,
    "memset": _set,
    "memsetAsync": _set,
    "deviceSynchronize": streams.synchronize,
    "streamSynchronize": streams.synchronize,
    "streamQuery": streams.synchronize,
    "streamBeginCapture": streams.begin_capture,
    "streamIsCapturing": streams.is_capturing,
    "streamCreateWithFlags": new_handle,
    "streamCreateWithPriority": new_handle,
    "eventCreateWithFlags": new_handle,
    **dict.fromkeys(("getDevice", "setDevice", "pointerGetMemoryType", "streamDestroy"), nothing),
    **dict.fromkeys(("eventRecord", "eventQuery", "eventSynchronize", "eventDestroy"), nothing),
}

_C_TYPES = {
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "size_t": ctypes.c_size_t,
    "intptr_t": ctypes.c_ssize_t,
    "PyObject *": ctypes.py_object,
}


def _python_api(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_capsule_name = _python_api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
_repoint = _python_api("PyCapsule_SetPointer", ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
_keep_forever = _python_api("Py_IncRef", None, ctypes.py_object)


def _replace_in_runtime(name, function):
    """Make `function` answer for `runtime.<name>`, to callers in Python and in Cython."""
    capsule = runtime.__pyx_capi__[name]
    # A capsule is named by its C signature. The real arguments end at Cython's own flag.
    signature = _capsule_name(capsule).decode()
    result, listed = re.match(r"(.+?) ?\((.*)int __pyx_skip_dispatch", signature).groups()
    arguments = [_C_TYPES[kind] for kind in listed.split(", ")[:-1]]

    def callback(*args, exiting=sys.is_finalizing):
        try:
            return 0 if exiting() else function(*args) or 0
        except BaseException as error:
            caller = traceback.extract_stack(limit=2)[0]
            error.add_note(f"This happened earlier, at {caller.filename}:{caller.lineno}.")
            streams.defer(error)
            return 0

    pointer = ctypes.CFUNCTYPE(_C_TYPES[result], *arguments)(callback)
    _keep_forever(pointer)  # arrays are still freed while the interpreter shuts down
    _repoint(capsule, ctypes.cast(pointer, ctypes.c_void_p))
    setattr(runtime, name, function)


def install():
    for name, function in _RUNTIME.items():
        _replace_in_runtime(name, function)
