"""A default fit keeps every far-apart cluster, and its samples and scores know of them all."""

import numpy as np
import oracles
import pytest
from clustered import Source
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from rbm_nb import DBM, DBN, RBM, datasets, load
from rbm_nb.base.arrays import Device
from rbm_nb.beyond.annealing import ais_by_mode, find_modes, reverse_ais_by_mode
from rbm_nb.beyond.clusters import detectors, find_clusters, seat_clusters
from rbm_nb.beyond.tempering import JumpingPCD, exact_samples, jumping_samples
from rbm_nb.guide.contrastive_divergence import Binary, Model, exact_log_partition, free_energy
from rbm_nb.guide.initial_values import initial_model

THREE = Source("binary", 3, 200)


def check(source, model, score=None):
    assert source.share_error(model.sample(4000, random_state=0)) < 0.05
    assert source.kind != "binary" or abs(source.shortfall(score or model.score)) < 0.1


@pytest.mark.parametrize(
    "case",
    [("binary", 3, 128), ("binary", 3, 129), ("binary", 10, 200), ("binary", 2, 1000)]
    + [("real", 3, 200), ("real", 10, 20), ("categorical", 3, 20)],
    ids=str,
)
@pytest.mark.slow
def test_an_untuned_fit_keeps_every_cluster(case):
    source = Source(*case)
    rbm = RBM(epochs=100, random_state=0).fit(source.rows())
    assert rbm.settings_["clusters"].value == source.clusters
    check(source, rbm)


@pytest.mark.slow
def test_a_tuned_fit_keeps_every_cluster():
    check(THREE, RBM(random_state=0).fit(THREE.rows()))


@pytest.mark.parametrize("kind", [DBN, DBM])
def test_a_deep_model_keeps_every_cluster(kind):
    model = kind(epochs=100, random_state=0).fit(THREE.rows())
    check(THREE, model, lambda rows: model.log_likelihood_bound(rows).value)
    assert model.transform(THREE.prototypes).std(axis=0).max() > 0.3  # the top layer knows too


def test_clusters_are_found_through_gaps():
    rows = np.where(np.random.default_rng(0).random((300, 200)) < 0.3, np.nan, THREE.rows())
    rbm = RBM(epochs=50, missing="impute", random_state=0).fit(rows)
    assert THREE.share_error(rbm.sample(4000, random_state=0)) < 0.05


def test_a_stream_keeps_every_cluster():
    rbm = RBM(8, random_state=0)
    for draw in range(20):
        rbm.partial_fit(THREE.rows(1000, draw + 2))
    check(THREE, rbm)


def test_one_unit_fewer_than_clusters_will_do():
    check(THREE, RBM(2, epochs=100, random_state=0).fit(THREE.rows()))


@pytest.mark.slow
def test_a_large_model_is_sampled_and_scored_in_full_whatever_is_asked_first(tmp_path):
    rbm, fresh = RBM(100, epochs=100, random_state=0).fit(THREE.rows()), THREE.rows(draw=1)
    rbm.save(tmp_path / "model")
    check(THREE, rbm)
    other = load(tmp_path / "model")
    hurried = other.log_likelihood(fresh[:50], temperatures=100, chains=200)
    assert hurried == rbm.log_likelihood(fresh[:50], temperatures=100, chains=200)
    assert other.score(fresh) == rbm.score(fresh)
    assert np.array_equal(other.sample(50, random_state=1), rbm.sample(50, random_state=1))
    full = other.log_likelihood(fresh)
    assert full.value == pytest.approx(rbm.score(fresh)) and full.high - full.low < 1.5


def test_a_model_from_parameters_does_not_remember_the_rows_that_it_scored_first():
    small = RBM(epochs=20, random_state=0).fit(THREE.rows())
    arrays = small.weights_, small.visible_bias_, small.hidden_bias_
    first, second = (RBM.from_parameters(*arrays, random_state=0) for _ in range(2))
    effort = {"method": "ais", "temperatures": 500}
    second.log_likelihood(THREE.prototypes[[2, 2]], **effort)
    found = [rbm.log_likelihood(THREE.rows(), **effort) for rbm in (first, second)]
    assert found[0] == found[1]
    assert found[0].value == pytest.approx(small.score(THREE.rows()), abs=0.2)


@pytest.mark.parametrize(
    "settings", [{"recipe": "guide"}, {"method": "pcd"}, {"initial_scale": 0.01}], ids=str
)
def test_the_guide_and_a_given_start_are_left_alone(settings):
    rbm = RBM(8, epochs=1, learning_rate=1e-6, **settings).fit(THREE.rows())
    assert "clusters" not in rbm.settings_ and np.abs(rbm.weights_).max() < 0.2


def test_clusters_bring_jumps_at_any_width_and_digits_have_none():
    assert type(RBM(epochs=1).fit(THREE.rows()).settings_["method"].value) is JumpingPCD
    for rows in datasets.mnist().train[:500], datasets.small_digits().train[:1000]:
        assert find_clusters(rows).max() == 0


@pytest.mark.parametrize("copies", [1, 5])
def test_the_start_copies_no_stray_row(copies):
    stray = np.random.default_rng(9).random(200) < 0.5
    rows = np.vstack([THREE.rows(), *[stray] * copies])
    model = seat_clusters(initial_model(rows, 8), rows, find_clusters(rows))
    assert np.abs(np.corrcoef(stray, model.weights.T)[0, 1:]).max() < 0.35


@given(st.integers(0, 1000), st.integers(1, 60), st.integers(1, 30), st.integers(1, 4))
def test_any_rows_get_a_finite_start(seed, n_rows, columns, most):
    rng = np.random.default_rng(seed)
    rows = (rng.random((5, columns)) < 0.5)[rng.integers(5, size=n_rows)].astype(np.float32)
    labels = find_clusters(rows, most)
    assert set(labels) == set(range(labels.max() + 1)) and labels.max() < most
    model = seat_clusters(initial_model(rows, 3), rows, labels)
    assert all(np.isfinite(array).all() for array in model.parameters.values())


def test_two_detectors_match_the_moments_of_clusters_that_clash():
    """The mark of a maximum, found by listing every state."""
    centers = np.array([[0.5] * 4, [0.9, 0.9, 0.9, 0.1], [0.9, 0.9, 0.8, 0.9]])
    shares = np.array([0.1, 0.5, 0.4])
    joint = softmax(oracles.log_joint(detectors(Binary(), centers, shares)))
    visible, hidden = oracles.states(4), oracles.states(2)
    assert joint.sum(axis=0) @ hidden == pytest.approx(shares[1:], abs=0.005)
    assert visible.T @ joint @ hidden == pytest.approx(centers[1:].T * shares[1:], abs=0.005)


def far_modes(seed):
    """Three deep modes of unequal weight, and nine weak units."""
    rows = Source("binary", 3, 60, seed).rows()
    start = initial_model(rows, 12, scale=0.15, seed=seed)
    return seat_clusters(start, rows, find_clusters(rows)), rows


@pytest.mark.parametrize("seed", range(3))
def test_the_sum_over_modes_agrees_with_enumeration_both_ways(seed):
    model, rows = far_modes(seed)
    truth, found = exact_log_partition(model), ais_by_mode(model, find_modes(model))
    assert found.estimate.value == pytest.approx(truth, abs=0.1)
    assert reverse_ais_by_mode(model, found, rows[:50]).value == pytest.approx(truth, abs=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_modes_that_overlap_are_not_counted_twice(seed):
    model = oracles.random_model(6, 4, seed=seed).to(Device("cpu"))
    modes = np.random.default_rng(seed).normal(size=(5, 6)).astype(np.float32)
    found = ais_by_mode(model, modes, temperatures=20, chains=10_000).estimate
    assert found.value == pytest.approx(exact_log_partition(model), abs=0.08)


def test_jumps_give_the_samples_that_listing_gives():
    model, _ = far_modes(0)
    jumped, exact = jumping_samples(model, find_modes(model), 5000), exact_samples(model, 5000)
    assert np.abs(jumped.mean(axis=0) - exact.mean(axis=0)).max() < 0.04
    assert abs(free_energy(model, jumped).mean() - free_energy(model, exact).mean()) < 0.3


def test_jumps_give_up_where_the_offers_are_poor():
    model = Model(np.full((40, 30), 0.2), np.full(40, -3.0), np.full(30, -4.0)).to(Device("cpu"))
    assert jumping_samples(model, np.zeros((2, 40), np.float32) + [[0], [0.1]], 10) is None


@pytest.mark.slow
def test_a_main_run_is_not_judged_on_rows_that_only_it_has_seen():
    """On this seed the main run is worse than the best trial, except on the rows set aside."""
    source = Source("binary", 3, 200, 1)
    assert source.shortfall(RBM(random_state=1).fit(source.rows()).score) < 0.1


@pytest.mark.slow
def test_the_tuner_does_not_trade_the_shares_for_sharper_clusters():
    source = Source("real", 10, 1000, 0)
    assert (
        source.share_error(RBM(random_state=0).fit(source.rows()).sample(4000, random_state=0))
        < 0.05
    )
