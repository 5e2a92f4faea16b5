"""In place of the compiler: a kernel's launch calls its twin on views of the same addresses."""

import ctypes
import itertools
import math
import os
import re
from functools import lru_cache, partial

import cupy
import numpy as np
from cuda import pathfinder
from cupy._core import _carray, _scalar
from scipy import special

from .memory import view
from .streams import enqueue, pointer, raise_deferred
from .twins import FORMULAS, REDUCTIONS, ROUTINES, UFUNCS

_DTYPES = {_scalar.get_typename(np.dtype(code)): np.dtype(code) for code in "?bBhHiIlLefdFD"}


def _run_formula(formula, i, *args):
    args[-1][...] = formula(i, *args)


def _run_ufunc(function, dtypes, i, *args):
    """`dtypes` are those of the loop that CuPy chose. One argument more than that is a mask."""
    *inputs, out = args
    mask = inputs.pop() if len(args) > len(dtypes) else True
    result = function(*(x.astype(t, copy=False) for x, t in zip(inputs, dtypes, strict=False)))
    np.copyto(out, np.asarray(result).astype(dtypes[-1], copy=False), "unsafe", mask)


def _run_reduction(function, i, *args):
    *inputs, out = args
    columns = [x.reshape(-1, out.size) if isinstance(x, np.ndarray) else x for x in inputs]
    out[...] = function(*columns).reshape(out.shape)


def _twin(kernel, source):
    """The function that does the work of the `kernel` that `source` defines."""
    name = kernel.partition("__")[0].lstrip("_").removeprefix("cupy_")
    loop = [_DTYPES.get(t) for t in re.findall(r"typedef (.+) (?:in|out)\d+_type;", source)]
    if "_type_reduce" in source:
        name = re.sub(r"_(with_dtype|float\d+|out)$", "", name)
        if name in REDUCTIONS:
            return partial(_run_reduction, REDUCTIONS[name])
        if hasattr(np, name):
            return partial(_run_reduction, partial(getattr(np, name), axis=0))
    elif name in FORMULAS:
        return partial(_run_formula, FORMULAS[name])
    elif name in ROUTINES and not re.search(r"\*= [^2]", source):  # cumprod has cumsum's names
        return ROUTINES[name]
    elif loop and "out1_type" not in source:
        name = name.removesuffix("_where").removeprefix("cupyx_scipy_").removeprefix("special_")
        if function := UFUNCS.get(name) or getattr(np, name, getattr(special, name, None)):
            return partial(_run_ufunc, function, loop)
    raise NotImplementedError(f"cupy_on_host has no twin for the kernel {kernel}.")


def _on_host(arg):
    """An array as a view, which does not keep its place in the pool, and a scalar by value."""
    if isinstance(arg, cupy.ndarray):
        return view(arg.data.ptr, arg.shape, arg.dtype, arg.strides)
    if isinstance(arg, _scalar.CScalar):
        return np.frombuffer(ctypes.string_at(arg.ptr, arg.descr.itemsize), arg.descr)[0]
    return arg


class _Function(cupy.cuda.Function):
    def __init__(self, twin):
        self._twin = twin

    def __call__(self, grid, block, args, shared_mem=0, stream=None):
        self.linear_launch(0, args, stream=stream)

    def linear_launch(self, size, args, shared_mem=0, block_max_size=128, stream=None, *_):
        raise_deferred()
        # The kernel's own arguments end at the first indexer, which gives the shape of the loop.
        own = list(itertools.takewhile(lambda arg: not isinstance(arg, _carray.Indexer), args))
        shape = tuple(args[len(own)].shape) if len(own) < len(args) else ()
        twin, views = self._twin, [_on_host(arg) for arg in own]
        enqueue(pointer(stream), lambda: twin(_numbers(shape), *views))


@lru_cache(maxsize=256)
def _numbers(shape):
    return np.arange(math.prod(shape)).reshape(shape)


class Module(cupy.cuda.Module):
    def __init__(self, source, *args, **options):
        self._source = source

    def get_function(self, name):
        return _Function(_twin(name, self._source))


def _sort(dtype, data, keys, shape, descending):
    assert not descending, "cupy_on_host has no twin for a descending sort."
    enqueue(pointer(), view(data, shape, dtype).sort)


def _argsort(dtype, out, data, keys, shape, descending):
    assert not descending, "cupy_on_host has no twin for a descending sort."
    values, order = view(data, shape, dtype), view(out, shape, np.intp)
    enqueue(pointer(), lambda: np.copyto(order, values.argsort(kind="stable")))


def install():
    pathfinder.find_nvidia_header_directory = lambda library: os.devnull
    cupy.cuda.compiler._compile_module_with_cache = Module
    cupy.cuda.thrust.sort, cupy.cuda.thrust.argsort = _sort, _argsort
