"""Plain pytest for a machine with a GPU and no Jupyter: pytest tests/base/test_gpu.py"""

import gc

import numpy as np
import oracles
import pytest
from oracles import same_parameters
from scipy import special, stats

from rbm_nb import RBM, datasets, load
from rbm_nb.base.arrays import Device, Random, logistic, matmul, softplus, to_numpy
from rbm_nb.base.run import DivergenceWarning, Run
from rbm_nb.beyond.centering import Centering
from rbm_nb.beyond.tempering import ParallelTempering
from rbm_nb.guide.collecting_statistics import CDVariant
from rbm_nb.guide.contrastive_divergence import ContrastiveDivergence, ExactGradient, Learner
from rbm_nb.guide.initial_values import initial_model
from rbm_nb.guide.learning_rate import LinearDecay, WeightAverage
from rbm_nb.guide.mini_batches import Shuffled
from rbm_nb.guide.momentum import Momentum
from rbm_nb.guide.sparsity import Sparsity
from rbm_nb.guide.varieties_of_cd import FastPCD, PersistentCD
from rbm_nb.guide.weight_decay import L1Decay, L2Decay, NormCap

pytestmark = pytest.mark.gpu
GPU = Device("gpu")


@pytest.mark.parametrize("shape", [(5, 7, 3), (1, 7, 3), (5, 1, 3), (5, 7, 1)])
@pytest.mark.parametrize("left", ["C", "F", "strided"])
@pytest.mark.parametrize("right", ["C", "F", "strided"])
def test_matmul_in_every_layout(shape, left, right):
    def laid_out(matrix, layout):
        if layout == "strided":
            return GPU.put(np.repeat(matrix, 2, axis=1))[:, ::2]
        return GPU.put(matrix.T).T if layout == "F" else GPU.put(matrix)

    rng = np.random.default_rng(0)
    a, b = rng.normal(size=shape[:2]), rng.normal(size=shape[1:])
    assert np.allclose(to_numpy(matmul(laid_out(a, left), laid_out(b, right))), a @ b, atol=1e-5)


def test_kernels_match_their_formulas():
    x = np.array([-1000, -20, -1, 0, 1, 20, 1000.0])
    assert np.allclose(to_numpy(logistic(GPU.put(x))), special.expit(x))
    assert np.allclose(to_numpy(softplus(GPU.put(x))), np.logaddexp(0, x))


def test_draws_are_uniform_fresh_and_repeatable():
    random = Random(0, GPU)
    state = random.state
    draws = np.array([to_numpy(random.uniform((100_000,))) for _ in range(3)])
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001
    assert np.allclose(np.corrcoef(draws), np.eye(3), atol=0.015)
    random.state = state
    assert np.array_equal(
        to_numpy(random.bernoulli(GPU.put(np.full(100_000, 0.25)))), draws[0] < 0.25
    )


def test_the_devices_agree_on_deterministic_quantities(rows):
    parameters = oracles.random_model(12, 7).parameters
    cpu, gpu = (RBM.from_parameters(**parameters, device=name) for name in ("cpu", "gpu"))
    for method in ("transform", "reconstruct", "free_energy", "score_samples"):
        assert np.allclose(getattr(cpu, method)(rows), getattr(gpu, method)(rows), atol=1e-4)
    annealed = gpu.log_likelihood(rows, method="ais", temperatures=2000)
    assert annealed.value == pytest.approx(cpu.score(rows), abs=0.05)
    cpu, gpu = (
        RBM(4, method=ExactGradient(), epochs=5, random_state=0, device=name).fit(rows)
        for name in ("cpu", "gpu")
    )
    assert np.allclose(cpu.weights_, gpu.weights_, atol=1e-4)


def test_the_devices_agree_statistically_on_training():
    digits = datasets.small_digits()
    cpu, gpu = (
        [
            RBM(12, epochs=2, random_state=s, device=name).fit(digits.train).score(digits.test)
            for s in range(5)
        ]
        for name in ("cpu", "gpu")
    )
    assert abs(np.mean(cpu) - np.mean(gpu)) < 1 and min(gpu) > -50


ESTIMATORS = (
    ContrastiveDivergence(3),
    CDVariant(sample_last_hidden=True),
    ExactGradient(),
    PersistentCD(2, 7),
    FastPCD(),
    ParallelTempering(n_chains=7),
)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
@pytest.mark.parametrize("staged", [False, True])
def test_replayed_steps_equal_eager_ones(rows, estimator, staged):
    def train(capture):
        stages = [Centering(), L2Decay(), Sparsity(0.2), Momentum(), L1Decay(1e-4), NormCap(2)]
        stages.append(WeightAverage())
        learner = Learner(
            initial_model(rows, 5, device=GPU), estimator, 0.1, stages=stages * staged
        )
        schedules = {"learning_rate": LinearDecay(0.1)}
        options = dict(epochs=20, order=Shuffled(), schedules=schedules, capture=capture)
        run = Run(learner, rows, batch_size=20, **options).advance(33)  # the last batch is short
        run.restore(*run.state())
        assert len(run.advance()._graphs) == (2 if capture else 0)
        return {key: to_numpy(array) for key, array in learner.snapshot().items()}

    replayed, eager = train(True), train(False)
    assert all(np.array_equal(replayed[key], eager[key]) for key in eager)


@pytest.mark.parametrize("recipe", ["auto", "guide"])
def test_a_run_resumes_exactly_and_opens_on_the_cpu(rows, tmp_path, recipe):
    def fit(**options):
        rbm = RBM(4, recipe=recipe, epochs=20, random_state=0, device="gpu")
        return rbm.fit(rows, validation=rows, **options)

    fit(callback=lambda run: run.steps == 100 and run.stop()).save(tmp_path / "model")
    assert same_parameters(load(tmp_path / "model").resume(rows, validation=rows), fit())
    assert load(tmp_path / "model", device="cpu").resume(rows).history_["epoch"][-1] == 20


def test_cupy_input_stays_on_the_gpu(rows):
    first, second = (RBM(epochs=2, random_state=0).fit(data) for data in (rows, GPU.put(rows)))
    assert same_parameters(first, second)
    assert isinstance(second.transform(GPU.put(rows)), GPU.xp.ndarray)
    assert isinstance(second.sample(3), np.ndarray)


def test_divergence_is_caught_under_replay(rows):
    with pytest.warns(DivergenceWarning):
        rbm = RBM(2, learning_rate=1e3, epochs=30, device="gpu").fit(rows)
    assert np.isfinite(rbm.weights_).all()


def test_annealing_with_a_wide_layer(rows):
    rbm = RBM.from_parameters(**oracles.random_model(12, 200, scale=0.1).parameters, device="gpu")
    exact = rbm.log_partition().value
    assert rbm.log_partition(method="ais", temperatures=2000).value == pytest.approx(
        exact, abs=0.05
    )


def test_dead_graphs_give_their_memory_back():
    data, rbm, free = datasets.mnist().test[:500], RBM(500, device="gpu"), []
    for _ in range(30):
        rbm.partial_fit(data)
        gc.collect()
        free.append(GPU.xp.cuda.runtime.memGetInfo()[0])
    assert free[5] - free[-1] < 20e6


def test_tf32_moves_no_likelihood_beyond_its_error():
    """Annealing's products are large enough here to use TF32, and the exact sum's never do."""
    digits = datasets.mnist()
    rbm = RBM(16, epochs=3, random_state=0, device="gpu").fit(digits.train)
    annealed, exact = rbm.log_likelihood(digits.test, method="ais"), rbm.score(digits.test)
    assert annealed.low <= exact <= annealed.high
    assert exact == pytest.approx(rbm.set_params(device="cpu").score(digits.test), abs=1e-3)
