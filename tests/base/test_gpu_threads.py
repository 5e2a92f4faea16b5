"""Two threads on one GPU."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from threading import Barrier, Event

import numpy as np
import pytest
from models import BY_NAME, same_model

from rbm_nb.base import _gpu
from rbm_nb.base.arrays import Device, get_device, matmul, to_numpy

pytestmark = pytest.mark.gpu
GPU = Device("gpu")


def together(*jobs):
    """Each job's result, from threads that start at the same moment."""
    start = Barrier(len(jobs))
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(lambda job: (start.wait(), job())[1], jobs))


@pytest.mark.parametrize("own_streams", [False, True])
@pytest.mark.parametrize("names", [("RBM", "RBM"), ("DBNClassifier", "DBM")], ids="+".join)
def test_two_fits_at_once_give_what_each_gives_alone(names, own_streams):
    def job(name, seed):
        def fit():
            with GPU.xp.cuda.Stream(non_blocking=True) if own_streams else nullcontext():
                return BY_NAME[name].fit(settings={"device": "gpu", "random_state": seed})

        return fit

    jobs = [job(name, seed) for seed, name in enumerate(names)]
    assert all(map(same_model, together(*jobs), [job() for job in jobs]))


def test_one_threads_tf32_does_not_reach_the_other():
    x = np.random.default_rng(0).normal(size=(128, 128)).astype(np.float32)
    there, exact = GPU.put(x), x.astype(float) @ x

    def worst_error(precision):
        with precision:
            return max(np.abs(to_numpy(matmul(there, there)) - exact).max() for _ in range(200))

    rough, full = together(lambda: worst_error(_gpu.tf32()), lambda: worst_error(nullcontext()))
    assert full < 2e-4 and rough < 0.1


def record_another():
    count = GPU.put([0])
    _gpu.Graph(lambda: count.__iadd__(1)).launch()
    assert to_numpy(count) == 2


def wait_for_the_device():
    with suppress(RuntimeError):
        GPU.xp.cuda.runtime.deviceSynchronize()


def multiply_and_end():
    together(lambda: GPU.put(np.eye(3)) @ GPU.put(np.eye(3)))  # CuPy then destroys its handle


@pytest.mark.parametrize("intrude", [record_another, wait_for_the_device, multiply_and_end])
def test_a_recording_survives_what_another_thread_does_meanwhile(intrude):
    total, recording, over = get_device("gpu").put(np.zeros((2, 2))), Event(), Event()
    one = GPU.put(np.eye(2))

    def step():
        if GPU.xp.cuda.get_current_stream().is_capturing():
            recording.set()
            over.wait(0.5)  # an intruder that waits for its turn never comes
        total[...] += matmul(one, one)

    def intruder():
        assert recording.wait(60)
        intrude()
        over.set()

    together(lambda: _gpu.Graph(step).launch(), intruder)
    assert np.array_equal(to_numpy(total), 2 * np.eye(2))
