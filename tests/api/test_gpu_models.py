"""Every model, with every kind of data, on the GPU beside the CPU."""

from dataclasses import replace

import numpy as np
import pytest
from models import parameters
from scipy import sparse

from rbm_nb import RBM, DBNAutoencoder, DBNClassifier, RatingsRBM, RBMClassifier, RBMImputer, load
from rbm_nb.api.command import LABELS, cases
from rbm_nb.base.arrays import Device, Random, to_numpy
from rbm_nb.guide.contrastive_divergence import ExactGradient

pytestmark = pytest.mark.gpu
GPU = Device("gpu")
CASES = {str(case): case for case in cases()}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.fixture
def same_draws(monkeypatch):
    """Gives the CPU the GPU's random numbers, so that whole fits can be compared."""
    own = Random.uniform

    def uniform(random, shape):
        if random._words is not None:
            return own(random, shape)
        twin = Random(0, GPU)
        twin.state = random.state
        draws = to_numpy(twin.uniform(shape))
        random.state = twin.state
        return draws

    monkeypatch.setattr(Random, "uniform", uniform)


def briefly(case, device, **settings):
    """Two epochs, so that the graphs of both the full batch and the short one are replayed."""
    short = {"epochs": 2, "pretrain_epochs": 2, "pretraining": {"epochs": 2, "batch_size": 25}}
    known = case.model.get_params()
    return case.fit(device, **{k: v for k, v in short.items() if k in known} | settings)


def close(found, expected):
    return np.allclose(to_numpy(found), to_numpy(expected), rtol=1e-3, atol=1e-4)


@each_case
def test_with_the_same_draws_the_devices_learn_the_same_model(case, same_draws):
    if case.kind == "counts":  # the CPU draws fewer numbers for a shorter document
        case = replace(case, X=np.random.default_rng(0).multinomial(9, np.arange(12) / 66, 120))
    there, here = briefly(case, "gpu"), briefly(case, "cpu")
    assert there.settings_["device"].value == "gpu"
    assert close(parameters(there), parameters(here))
    for method in case.methods:
        assert close(getattr(there, method)(case.X), getattr(here, method)(case.X))


VARIANTS = {
    "guide": ("RBM, mixed", {"recipe": "guide"}),
    "tempering": ("RBM, mixed", {"method": "tempering"}),
    "exact": ("RBM, mixed", {"method": ExactGradient()}),
    "masked": ("RBM, gaps", {"missing": "mask"}),
    "generative": ("RBMClassifier, mixed", {"objective": "generative"}),
    "unpretrained": ("DBNAutoencoder, mixed", {"pretraining": False}),
}


@pytest.mark.parametrize("name, settings", VARIANTS.values(), ids=VARIANTS)
def test_so_do_the_other_ways_of_training_on_many_blocks(name, settings, same_draws):
    there, here = (briefly(CASES[name], device, **settings) for device in ("gpu", "cpu"))
    assert len(there.visible_.unit.parts) > 8
    assert close(parameters(there), parameters(here))


@each_case
def test_every_form_of_the_data_gives_one_model_and_it_opens_on_the_cpu(case, tmp_path):
    dense = case.X.toarray() if sparse.issparse(case.X) else case.X
    model, forms = briefly(case, "gpu"), [GPU.put(dense, dense.dtype)]
    forms += [sparse.csr_array(dense)] if case.kind in ("binary", "real") else []
    for X in forms:
        other = briefly(replace(case, X=X), "gpu")
        assert close(parameters(other), parameters(model))
        for method in case.methods:
            assert close(getattr(other, method)(X), getattr(model, method)(case.X))
    model.save(tmp_path / "model")
    opened = load(tmp_path / "model", device="cpu")
    assert np.array_equal(parameters(opened), parameters(model))
    if not isinstance(model, RatingsRBM):  # which also needs its users' ratings
        for method in case.methods:
            assert close(getattr(opened, method)(case.X), getattr(model, method)(case.X))


def test_a_frame_of_many_blocks_is_sampled_scored_and_filled():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(CASES["RBM, mixed"].X).astype(dict.fromkeys(range(7), "category"))
    rbm = RBM(8, epochs=1, random_state=0, device="gpu").fit(table)
    assert len(rbm.visible_.unit.parts) > 8
    for samples in rbm.sample(5), rbm.sample(5, start=table[:5], steps=3):
        assert samples.shape == (5, 13) and samples.notna().all(axis=None)
    annealed = rbm.log_likelihood(table, method="ais", temperatures=100)
    assert annealed.value == pytest.approx(rbm.set_params(device="cpu").score(table), abs=0.3)
    gappy = table.mask(np.isnan(CASES["RBM, gaps"].X))
    filled = RBMImputer(rbm.set_params(device="gpu")).fit(gappy).transform(gappy[:5])
    assert filled.notna().all(axis=None) and filled.mask(gappy[:5].isna()).equals(gappy[:5])


def test_a_tuned_fit_of_real_rows_learns_as_on_the_cpu():
    X = CASES["RBM, real"].X
    there, here = (RBM(4, epochs=20, tune=True, device=d, random_state=0) for d in ("gpu", "cpu"))
    assert there.fit(X).score(X) == pytest.approx(here.fit(X).score(X), abs=1)
    assert len(next(iter(there.trials_.values()))) > 1


@pytest.mark.parametrize("kind", [DBNClassifier, DBNAutoencoder])
def test_layers_that_learned_nothing_are_woken(kind, same_draws):
    X = np.random.default_rng(0).normal(5, 2, (200, 6))
    there, here = (
        kind([8, 4], pretraining={"epochs": 1}, epochs=2, random_state=0, device=device)
        for device in ("gpu", "cpu")
    )
    assert close(parameters(there.fit(X, X[:, 0] > 5)), parameters(here.fit(X, X[:, 0] > 5)))
    assert "random weights were added" in there.settings_["pretraining"].reason


@pytest.mark.parametrize("name", [name for name in CASES if name.endswith(("binary", "counts"))])
def test_fit_and_score_take_a_cupy_y(name):
    case = CASES[name]
    model, y = briefly(case, "gpu"), GPU.put(LABELS, int)
    X = GPU.put(case.X)
    assert close(parameters(model.fit(X, y)), parameters(model.fit(case.X, LABELS)))
    if hasattr(model, "score"):
        assert model.score(X, y) == pytest.approx(model.score(case.X, LABELS), rel=1e-4)


@pytest.mark.parametrize("kind", [RBMClassifier, DBNClassifier])
def test_score_takes_cupy_weights(kind):
    case = next(case for case in CASES.values() if type(case.model) is kind)
    X, y = case.X, np.sort(LABELS)
    model, weights = briefly(case, "gpu"), np.random.default_rng(0).random(len(y))
    found = model.score(*(GPU.put(array, array.dtype) for array in (X, y, weights)))
    assert found == model.score(X, y, weights) != model.score(X, y)
