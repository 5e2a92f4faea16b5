"""Data that is converted a batch at a time, and models that cannot fit."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from oracles import same_parameters
from scipy import sparse

from rbm_nb import DBM, DBN, RBM, RBMClassifier, ReplicatedSoftmax
from rbm_nb.base import _feed
from rbm_nb.base.arrays import Device, to_numpy
from rbm_nb.base.run import Run
from rbm_nb.guide.mini_batches import Shuffled
from rbm_nb.tables import layout

COUNTS = np.random.default_rng(0).poisson(0.7, (130, 12)).astype(np.uint8)
COUNTS[:, 3] = COUNTS[:, 3] > 0


class Collector:
    def __init__(self, device):
        self.device, self.seen = device, device.xp.zeros(12, np.float32)

    def step(self, batch):
        self.seen *= 0.9  # so that the order matters
        self.seen += (batch.values * batch.rows[:, None]).sum(axis=0)


@pytest.mark.parametrize("name", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("batch_size", [1, 7, 50, 130])
def test_streamed_batches_are_the_resident_ones(name, batch_size, monkeypatch):
    def seen(data):
        learner = Collector(Device(name))
        run = Run(learner, data, batch_size=batch_size, epochs=3, order=Shuffled()).advance(2)
        run.restore(*run.state())  # this refills the window from the middle of an epoch
        return to_numpy(run.advance().learner.seen), run._feed._resident is None

    expected, streamed = seen(COUNTS)
    assert not streamed
    monkeypatch.setattr(_feed, "_BLOCK", 12 * 30)
    monkeypatch.setattr(Device, "room", lambda _: 0)
    for data in (sparse.csr_array(COUNTS), _feed.Converted(COUNTS, np.float32, 12)):
        found, streamed = seen(data)
        assert streamed and np.array_equal(found, expected)


@pytest.mark.filterwarnings("ignore:.*like counts")
@pytest.mark.parametrize("form", ["bytes", "sparse", "table", "relu", "tuned"])
def test_converting_on_demand_gives_the_same_model(form, monkeypatch):
    table = pd.DataFrame(COUNTS).astype({0: "category"}).rename(columns=str)
    data = {"sparse": sparse.csr_array(COUNTS), "table": table}.get(form, COUNTS)
    settings = {"relu": {"visible": "relu"}, "tuned": {"tune": True}}.get(form, {})
    monkeypatch.setattr(_feed, "_BLOCK", 500)
    monkeypatch.setattr("rbm_nb.fitting.tuning._MOST_TRIALS", 2)

    def answers():
        rbm = RBM(3, epochs=3, random_state=0, device="cpu", **settings)
        rbm.fit(data, validation=None if form == "tuned" else data).resume(data, 1)
        scores = 0 if form == "relu" else rbm.score_samples(data)
        return rbm, rbm.transform(data), scores, rbm.diagnose(data).codes

    eager = answers()
    monkeypatch.setattr(layout, "_MOST_AT_ONCE", 0)
    monkeypatch.setattr(_feed.Converted, "__array__", None)  # nothing may ask for all of it
    lazy = answers()
    assert isinstance(lazy[0]._rows(data), _feed.Converted) and same_parameters(eager[0], lazy[0])
    assert all(np.array_equal(a, b) for a, b in zip(eager[1:], lazy[1:], strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["sparse", "sparse reals", "mapped bytes"])
def test_no_dense_copy_is_made(form, tmp_path):
    shape, rng = (20_000, 3000), np.random.default_rng(0)
    data = sparse.random_array(shape, density=0.002, format="csr", dtype="f", random_state=rng)
    data.data = data.data * 5 if form == "sparse reals" else np.ones_like(data.data)
    if form == "mapped bytes":
        np.save(tmp_path / "rows.npy", data.astype(np.uint8).toarray())
        data = np.load(tmp_path / "rows.npy", mmap_mode="r")
    tracemalloc.start()
    rbm = RBM(4, epochs=1, device="cpu").fit(data, validation=data, monitor=True)
    assert np.isfinite(rbm.score(data)) and rbm.transform(data).shape == (20_000, 4)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * np.prod(shape) * 0.6


@pytest.mark.parametrize(
    "model",
    [
        RBM(10**11),
        RBMClassifier(10**11),
        DBN((10**11, 2)),
        DBM((10**11, 2)),
        ReplicatedSoftmax(10**11),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_that_cannot_fit_is_refused_with_both_sizes(rows, model):
    with pytest.raises(ValueError, match=r"needs about [\d,.]+ GB, and the CPU has [\d,.]+ GB"):
        model.fit(rows, np.arange(130) % 3)


@pytest.mark.gpu
def test_a_model_too_big_for_the_gpu_is_refused(rows, monkeypatch):
    monkeypatch.setattr(Device, "room", lambda device: 1e6 if device.name == "gpu" else 1e12)
    with pytest.raises(ValueError, match="the GPU has"):
        RBM(20_000, epochs=1, device="gpu").fit(rows)
