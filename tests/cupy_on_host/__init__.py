"""Run real CuPy on host memory, so that GPU code can be executed where there is no GPU.

Import this before anything imports cupy, or pass `-p cupy_on_host` to pytest, as `make test-cupy`
does. CuPy's Python and Cython layer runs unchanged: its arrays, type rules, indexing, memory pools,
streams and error messages are the real ones. Only what lies below is replaced:

memory     device memory is host memory, and reads as NaN while it is fresh or once it is freed
streams    a capturing stream records its work, and a graph replays it on the same addresses
runtime    the table of C function pointers through which CuPy calls the CUDA runtime
kernels    nothing is compiled: each kernel is looked up by name and carried out by its twin
twins      those twins, in NumPy. A kernel with none raises NotImplementedError: add one
blas       cuBLAS products, with TF32's rounding and the rules for sharing a handle

It relies on private names and on kernels' arguments, so requirements.txt pins CuPy. It needs no
driver, CUDA toolkit or C compiler. nbs/manual/gpu.md says what it cannot check.
"""

import os
import sys

if "cupy" in sys.modules:
    raise ImportError("cupy_on_host must be imported before cupy.")
os.environ["CUPY_ACCELERATORS"] = ""

from . import runtime

runtime.install()  # first, because CuPy's modules copy its pointers as they load

import cupy  # noqa: E402

from . import blas, kernels, streams  # noqa: E402

if not cupy.__version__.startswith("14.3."):
    raise ImportError(f"cupy_on_host needs CuPy 14.3, not {cupy.__version__}.")
streams.install()
kernels.install()
blas.install()
