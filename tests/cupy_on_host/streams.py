"""Streams, capture and graphs, with CUDA's rules for them.

Work is done at once, but a stream counts as busy until it is synchronised. During a capture CuPy
itself refuses uploads and reading back. This module refuses synchronising, and any use of the
capturing stream by a second thread. A refused wait also spoils the captures that it met.
"""

import sys
import threading

import numpy as np

_recordings = {}  # capturing stream: its thread, and its work so far
_spoiled = set()  # capturing streams that can no longer give a graph
_busy = {}  # address of scratch memory: the stream that may still be using it


class _Thread(threading.local):
    deferred = None  # an error that could not be raised where it happened
    stream = 0  # where the work now being done was launched


_thread = _Thread()


def defer(error):
    """Keep `error` for this thread's next launch. It cannot be raised through a C pointer."""
    _thread.deferred = _thread.deferred or error


def raise_deferred():
    error, _thread.deferred = _thread.deferred, None
    if error:
        raise error


def pointer(stream=None):
    """The handle of `stream`, or of the current one."""
    return (sys.modules["cupy"].cuda.get_current_stream() if stream is None else stream).ptr


def is_capturing(stream):
    return stream in _recordings


def enqueue(stream, work):
    """Do `work` now, or record it if `stream` is capturing."""
    if recording := _recordings.get(stream):
        if recording[0] != threading.get_ident():
            raise RuntimeError("Work was sent to a stream that another thread is capturing")
        recording[1].append(work)
    else:
        _thread.stream = stream
        with np.errstate(all="ignore"):
            work()


def occupy(address):
    """Note that the work now being done uses this scratch memory, until its stream is idle."""
    if _busy.setdefault(address, _thread.stream) != _thread.stream:
        raise RuntimeError(f"Two streams may be using the workspace at {address:#x} at once")


def synchronize(stream=None):
    """Wait for `stream` or, given none, for the whole device."""
    if met := [each for each in list(_recordings) if stream in (None, each)]:
        _spoiled.update(met)
        what = "the device" if stream is None else "a stream"
        raise RuntimeError(f"cudaErrorStreamCaptureUnsupported: waiting for {what} during capture")
    for address, user in _busy.copy().items():
        if stream in (None, user):
            _busy.pop(address, None)


def begin_capture(stream, *mode):
    recording = threading.get_ident(), []
    if _recordings.setdefault(stream, recording) is not recording:
        raise RuntimeError("cudaErrorIllegalState: the stream is already capturing")


class _Graph:
    def __init__(self, recording):
        self._recording = recording

    def launch(self, stream=None):
        raise_deferred()
        stream = pointer(stream)
        for work in self._recording:
            enqueue(stream, work)


def _end_capture(stream):
    graph = _Graph(_recordings.pop(stream.ptr)[1])
    if stream.ptr in _spoiled:
        _spoiled.remove(stream.ptr)
        cause, _thread.deferred = _thread.deferred, None
        raise RuntimeError("cudaErrorStreamCaptureInvalidated: a wait spoiled it") from cause
    raise_deferred()
    return graph


def install():
    cuda = sys.modules["cupy"].cuda
    cuda.Stream.end_capture = _end_capture
    cuda.stream._BaseStream.synchronize = lambda stream: synchronize(stream.ptr)
