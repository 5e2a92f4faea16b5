"""The training loop, with learners that are not RBMs."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from rbm_nb.base._feed import _SparseRows
from rbm_nb.base.arrays import Device, to_numpy
from rbm_nb.base.run import DivergenceWarning, Run
from rbm_nb.guide.mini_batches import Shuffled


class Recorder:
    def __init__(self):
        self.batches = []

    def step(self, batch):
        self.batches.append(batch)


class Counter:
    """Counts in two halves, so that an interrupt between them would show."""

    def __init__(self, limit=np.inf, interrupt_at=None):
        self.count, self.limit, self.interrupt_at = np.zeros(2), limit, interrupt_at

    def step(self, batch):
        self.count[0] += 1
        if self.count[0] == self.interrupt_at:
            self.interrupt_at = None
            raise KeyboardInterrupt
        self.count[1] += 1

    def fault(self, probe):
        return "too many." if self.count[0] > self.limit else None

    def snapshot(self):
        return {"count": self.count.copy()}

    def restore(self, snapshot):
        self.count[...] = snapshot["count"]


def numbers(n):
    return np.arange(n)[:, None]


@given(st.integers(1, 40), st.integers(1, 50), st.integers(1, 7))
def test_each_row_comes_once_an_epoch_with_equal_weight(n_rows, batch_size, stride):
    run = Run(Recorder(), numbers(n_rows), batch_size=batch_size, epochs=3, order=Shuffled())
    while not run.done:
        run.advance(steps=stride)
    batches = run.learner.batches
    seen = np.concatenate([batch.values[:, 0] for batch in batches]).reshape(3, n_rows)
    assert (np.sort(seen) == np.arange(n_rows)).all()
    assert all((batch.rows == batch.values[:, 0]).all() for batch in batches)
    assert np.allclose([b.weight / len(b.values) for b in batches], 1 / min(batch_size, n_rows))
    assert (run.epoch, run.progress, run.cases) == (3, 1, 3 * n_rows)


@given(st.integers(0, 14))
def test_a_restored_run_sees_the_same_batches(pause):
    def new():
        return Run(Recorder(), numbers(13), batch_size=3, epochs=3, order=Shuffled(1))

    first, second = new().advance(pause), new()
    place, arrays = first.state()
    second.restore(json.loads(json.dumps(place)), arrays)
    pieces = first.learner.batches + second.advance().learner.batches
    assert [list(b.rows) for b in pieces] == [list(b.rows) for b in new().advance().learner.batches]


def test_divergence_goes_back_to_the_last_sound_state():
    with pytest.warns(DivergenceWarning, match="update 150: too many. It went back to update 100"):
        run = Run(Counter(limit=120), numbers(7), epochs=10_000).advance()
    assert run.done and run.steps == run.history["step"][-1] == run.learner.count[0] == 100


def test_an_interrupt_never_leaves_half_an_update():
    run = Run(Counter(interrupt_at=73), numbers(7), epochs=200, record_every=50)
    with pytest.raises(KeyboardInterrupt):
        run.advance()
    assert list(run.learner.count) == [50, 50] and run.steps == 50
    assert list(run.advance().learner.count) == [200, 200]


def test_extending_a_spent_run_starts_a_new_cycle():
    run = Run(Recorder(), numbers(4), batch_size=1, epochs=1).advance()
    run.extend(2)
    assert run.progress == 0 and run.advance(4).progress == 0.5 and run.advance().epoch == 3


def test_history_stays_bounded_and_spans_the_run():
    steps = Run(Counter(), numbers(1), record_every=1).advance(7000).history["step"]
    assert len(steps) <= 2000 and (steps[0], steps[-1]) == (0, 7000)


def test_an_endless_run_needs_a_limit():
    run = Run(Counter(), numbers(3))
    with pytest.raises(ValueError, match="no end"):
        run.advance()
    assert run.advance(seconds=0.01).steps > 0


def test_a_time_limit_sets_the_progress_and_the_end(monkeypatch):
    learner = Counter()
    monkeypatch.setattr("rbm_nb.base.run.perf_counter", lambda: learner.count[0])  # 1 s an update
    run = Run(learner, numbers(1), epochs=1000, max_seconds=80)
    assert run.advance(20).progress == 0.25
    assert run.advance().steps == run.history["step"][-1] == 80
    run.extend(10)
    assert run.progress == 0 and run.advance().steps == 90


@pytest.mark.parametrize("name", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("density", [0, 0.2, 1])
def test_sparse_rows_are_made_dense_with_fixed_shapes(name, density):
    matrix = sparse.random_array(
        (9, 7), density=density, format="csr", dtype=np.float32, random_state=0
    )
    matrix.data[:1] = np.nan
    matrix.indices[1:2] = matrix.indices[:1]  # entries may share a cell
    device, rows = Device(name), [8, 0, 3, 3, 1]
    found = _SparseRows(matrix, device).dense(device.put(rows, np.int64))
    assert np.array_equal(to_numpy(found), matrix.toarray()[rows], equal_nan=True)
