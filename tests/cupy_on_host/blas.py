"""cuBLAS's products, as CuPy and nvmath bind them.

A handle's stream, workspace and math mode are state. A product is refused if a second thread
changed them on the way to it, or if another stream may still be using its workspace.
"""

import ctypes
import operator
import sys
import threading
import time
import types
from collections import defaultdict
from contextlib import suppress

import numpy as np
from cupy_backends.cuda import libs
from cupy_backends.cuda.api import runtime
from nvmath.bindings import cublas

from .memory import view
from .runtime import new_handle
from .streams import enqueue, is_capturing, occupy, pointer, raise_deferred, synchronize

_settings = defaultdict(dict)  # nvmath's handle: its settings
_asked = defaultdict(dict)  # (handle, thread): the settings as that thread left them


def _set(handle, **settings):
    _settings[handle].update(settings)
    _asked[handle, threading.get_ident()].update(settings)
    if threading.active_count() > 1:
        time.sleep(0)  # the real call lets other threads in


def _matrices(address, dtype, rows, columns, lead, stride, count, flip=0):
    """A stack of column-major matrices that are `rows` by `columns` after any transposing."""
    rows, columns = (columns, rows) if flip else (rows, columns)
    if lead < max(1, rows):
        raise RuntimeError(f"CUBLAS_STATUS_INVALID_VALUE: leading dimension {lead} < {rows}")
    strides = [np.dtype(dtype).itemsize * step for step in (stride, 1, lead)]
    stack = view(operator.index(address), (count, rows, columns), dtype, strides)
    return stack.mT if flip else stack


def _to_tf32(matrix):
    """Float32 numbers, rounded to ten bits after the point."""
    return ((matrix.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


def _gemm(settings, dtype, flip_a, flip_b, m, n, k, alpha, a, b, beta, c, count=1):
    """Each of `a`, `b` and `c` is an address, a leading dimension and a stride."""
    raise_deferred()
    left = _matrices(a[0], dtype, m, k, *a[1:], count, flip_a)
    right = _matrices(b[0], dtype, k, n, *b[1:], count, flip_b)
    out = _matrices(c[0], dtype, m, n, *c[1:], count)
    size = np.dtype(dtype).itemsize
    alpha, beta = (np.frombuffer(ctypes.string_at(at, size), dtype)[0] for at in (alpha, beta))
    rough, workspace = settings.get("tf32"), settings.get("workspace")
    scratch = workspace and view(workspace[0], workspace[1:], np.uint8)

    def work():
        if workspace:
            occupy(workspace[0])
            scratch[:4096] = 0xFF  # spoils any array that lives there
        product = _to_tf32(left) @ _to_tf32(right) if rough else left @ right
        np.copyto(out, alpha * product + (beta * out if beta else 0))

    enqueue(settings.get("stream", 0), work)


def _sgemm(handle, *args):
    *start, a, lda, b, ldb, beta, c, ldc = args
    _sgemm_strided_batched(handle, *start, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1)


def _sgemm_strided_batched(handle, *args):
    start, a, b, beta, c, count = args[:6], args[6:9], args[9:12], args[12], args[13:16], args[16]
    settings = dict(_settings[handle])
    if settings != settings | _asked[handle, threading.get_ident()]:
        raise RuntimeError("Another thread changed the cuBLAS handle's settings before the product")
    _gemm(settings, np.float32, *start, a, b, beta, c, count)


def _gemm_ex(handle, *args):
    *start, a, ta, lda, b, tb, ldb, beta, c, tc, ldc, _, _ = args
    operands = a, ta, lda, 0, b, tb, ldb, 0, beta, c, tc, ldc, 0
    _gemm_strided_batched_ex(handle, *start, *operands, 1)


def _gemm_strided_batched_ex(handle, *args):
    if is_capturing(pointer()):
        raise NotImplementedError(
            "calling cuBLAS API during stream capture is currently unsupported"
        )
    (a, kind, *a_steps), (b, _, *b_steps), (c, _, *c_steps) = args[6:10], args[10:14], args[15:19]
    dtype = {runtime.CUDA_R_32F: np.float32, runtime.CUDA_R_64F: np.float64}[kind]
    operands = (a, *a_steps), (b, *b_steps), args[14], (c, *c_steps)
    _gemm({"stream": pointer()}, dtype, *args[:6], *operands, args[19])


def _destroy(handle, exiting=sys.is_finalizing):
    if exiting():
        return
    with suppress(RuntimeError):  # it runs in a destructor, so only the spoiled capture shows
        synchronize()


class _CupyBlas(types.ModuleType):
    """CuPy's own binding, whose real form cannot load without the library."""

    CUBLAS_OP_N, CUBLAS_OP_T = 0, 1
    create, destroy = staticmethod(new_handle), staticmethod(_destroy)
    getVersion = staticmethod(lambda handle: 120900)
    gemmEx, gemmStridedBatchedEx = staticmethod(_gemm_ex), staticmethod(_gemm_strided_batched_ex)

    def __getattr__(self, name):
        if name.startswith("CUBLAS_"):
            return self.__dict__.setdefault(name, new_handle())  # it need only be distinct
        raise AttributeError(f"cupy_on_host has no twin for cublas.{name}.")


def install():
    libs.cublas = sys.modules[f"{libs.__name__}.cublas"] = _CupyBlas("cublas")
    cublas.create = new_handle
    cublas.set_stream = lambda handle, stream: _set(handle, stream=stream, workspace=None)
    cublas.set_workspace = lambda handle, *workspace: _set(handle, workspace=workspace)
    cublas.set_math_mode = lambda handle, mode: _set(
        handle, tf32=mode == cublas.Math.TF32_TENSOR_OP_MATH
    )
    cublas.sgemm, cublas.sgemm_strided_batched = _sgemm, _sgemm_strided_batched
