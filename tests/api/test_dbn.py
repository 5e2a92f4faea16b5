"""The deep belief nets chapter's mathematics, and its three estimators."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from course import ROOT
from hypothesis import given
from hypothesis import strategies as st
from oracles import log_joint, random_model, states
from scipy import sparse, special
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from rbm_nb import DBN, DBNAutoencoder, DBNClassifier, datasets, load
from rbm_nb.base._files import read_archive, write_archive
from rbm_nb.base.arrays import Random, get_device, to_numpy
from rbm_nb.base.run import Batch, DivergenceWarning, Run
from rbm_nb.beyond.deep_belief_nets import (
    FineTuner,
    as_autoencoder,
    as_classifier,
    backpropagate,
    bound_terms,
    pass_up,
    scaled_start,
    unroll,
)
from rbm_nb.guide.contrastive_divergence import Binary
from rbm_nb.guide.gaussian_units import Gaussian
from rbm_nb.guide.learning_rate import LinearDecay, Piecewise, SteeredRate
from rbm_nb.guide.momentum import Momentum
from rbm_nb.guide.unit_types import Spin

KINDS = DBN, DBNClassifier, DBNAutoencoder
each_kind = pytest.mark.parametrize("kind", KINDS)
NAMES = np.array(["ant", "bee", "cat"])[np.arange(130) % 3]  # the pattern behind each of `rows`


def quick(kind, **settings):
    usual = {"n_hidden": (5, 3), "epochs": 2, "device": "cpu", "random_state": 0}
    return kind(**usual | ({} if kind is DBN else {"pretraining": {"epochs": 1}}) | settings)


def answers(model, X):
    return model.predict_proba(X) if isinstance(model, DBNClassifier) else model.transform(X)


def same(first, second):
    return all(map(np.array_equal, first.weights_, second.weights_))


def random_stack(sizes, seed=0):
    return [random_model(*sizes[k : k + 2], seed + k) for k in range(len(sizes) - 1)]


def enumerate_net(lower, log_prior):
    """log p(v) and its bound for every v, given the log prior of the layer above `lower`."""
    log_p = bound = log_prior
    for model in reversed(lower):
        joint = log_joint(model)
        down, up = special.log_softmax(joint, axis=0), special.log_softmax(joint, axis=1)
        log_p = special.logsumexp(down + log_p, axis=1)
        bound = (np.exp(up) * (bound + down - up)).sum(axis=1)
    return log_p, bound


@given(st.lists(st.integers(1, 3), min_size=3, max_size=5), st.integers(0, 999))
def test_the_bound_is_the_enumerated_one_and_below_the_likelihood(sizes, seed):
    stack, visible, n = random_stack(sizes, seed), states(sizes[0]), 2000
    log_p, bound = enumerate_net(stack[:-1], special.logsumexp(log_joint(stack[-1]), axis=1))
    terms = bound_terms(stack, visible.repeat(n, axis=0), Random(seed)).reshape(-1, n)
    assert (abs(terms.mean(axis=1) - bound) < 5 * terms.std(axis=1) / n**0.5 + 0.01).all()
    assert (bound <= log_p + 1e-9).all()


def test_the_bound_is_tight_under_tied_weights():
    model = random_model(4, 3)
    terms = bound_terms([model, model.flipped()], states(4), Random(0))
    assert np.allclose(terms, special.logsumexp(log_joint(model), axis=1), atol=1e-5)


@pytest.fixture(scope="module")
def labeled():
    """A random 3-2-2-3 net with two labels, and log p(features, label) at its top."""
    net = quick(DBN, n_hidden=(2, 2, 3)).fit(states(3), labels=["no", "yes"] * 4)
    stack = [random_model(3, 2, 1), random_model(2, 2, 2), random_model(4, 3, 3)]
    arrays = zip(*(model.parameters.values() for model in stack), strict=True)
    net.weights_, net.visible_biases_, net.hidden_biases_ = map(list, arrays)
    joint = log_joint(stack[-1]).reshape(4, 4, 8)[:, [2, 1]]  # the label is 10 or 01
    return net, stack[:-1], special.log_softmax(special.logsumexp(joint, axis=2), axis=None)


@pytest.mark.parametrize("label, columns", [(None, [0, 1]), ("no", [0]), ("yes", [1])])
def test_samples_follow_the_enumerated_distribution(labeled, label, columns):
    net, lower, top = labeled
    prior = special.log_softmax(special.logsumexp(top[:, columns], axis=1))
    drawn = net.sample(40_000, label=label, random_state=0)
    found = np.bincount((drawn @ [4, 2, 1]).astype(int), minlength=8) / len(drawn)
    assert np.allclose(found, np.exp(enumerate_net(lower, prior)[0]), atol=0.01)


@pytest.mark.parametrize("method", ["exact", "ais"])
def test_the_estimators_bound_sums_out_the_label(labeled, method):
    net, lower, top = labeled
    bound = enumerate_net(lower, special.logsumexp(top, axis=1))[1].mean()
    found = net.log_likelihood_bound(states(3).repeat(500, 0), method=method, temperatures=100)
    assert found.low < bound < found.high < found.low + 0.3


def test_the_bound_on_real_columns_follows_their_scale():
    X = np.random.default_rng(0).normal(size=(100, 2))
    plain, wide = (quick(DBN).fit(k * X).log_likelihood_bound(k * X).value for k in (1, 8))
    assert plain - wide == pytest.approx(2 * np.log(8), abs=1e-3) and abs(plain + 2.84) < 0.3


@pytest.mark.parametrize("task", ["classify", "copy grey", "copy real"])
def test_gradients_match_finite_differences(task):
    rng, (low, high) = np.random.default_rng(0), random_stack((4, 3, 2))
    visible = Gaussian() if task == "copy real" else Binary()
    stack = [replace(low, visible=visible), replace(high, hidden=Gaussian())]
    net = as_classifier(stack, 3) if task == "classify" else as_autoencoder(stack)
    net.weights[...] = rng.normal(size=len(net.weights))
    inputs = rng.random((6, 4))
    targets = np.eye(3)[np.arange(6) % 3] if task == "classify" else inputs

    def objective():
        y = inputs
        for number, (weights, bias, _) in enumerate(net.layers):
            x = y @ weights + bias
            y = x if number == 1 else special.expit(x)
        return {
            "classify": targets * special.log_softmax(x, axis=1),
            "copy grey": targets * x - np.logaddexp(0, x),
            "copy real": -((targets - x) ** 2) / 2,
        }[task].sum()

    signals = backpropagate(net, inputs, targets)
    for (weights, bias, _), (received, error) in zip(net.layers, signals, strict=True):
        for array, gradient in [(weights, received.T @ error), (bias, error.sum(axis=0))]:
            for at in np.ndindex(array.shape):
                array[at] += 1e-5
                above = objective()
                array[at] -= 2e-5
                assert gradient[at] == pytest.approx((above - objective()) / 2e-5, abs=1e-6)
                array[at] += 1e-5


def test_a_step_is_gradient_ascent_in_centered_coordinates():
    net, rng = unroll(random_stack((3, 2))), np.random.default_rng(0)
    (w, b, _), rows = net.layers[0], rng.random((8, 5))
    centered, mean = rows[:, :3] - rows[:, :3].mean(axis=0), rows[:, :3].mean(axis=0)
    error = rows[:, 3:] - special.expit(rows[:, :3] @ w + b)
    expected = w + 0.5 * centered.T @ error / 8, b + mean @ w + 0.5 * error.mean(axis=0)
    FineTuner(net, 0.5).step(Batch(rows))
    assert np.allclose(w, expected[0]) and np.allclose(b + mean @ w, expected[1])


def test_unrolling_copies_the_stack_and_refuses_a_broken_one():
    stack = random_stack((4, 3, 2))
    net, expected = unroll(stack), pass_up(stack, states(4))
    assert np.allclose(special.expit(net.forward(states(4))[1]), expected)
    net.weights[...] = 0
    assert np.array_equal(pass_up(stack, states(4)), expected)
    with pytest.raises(ValueError, match="a visible unit for each"):
        unroll(stack[::-1])
    stack[0] = replace(stack[0], hidden=Spin())
    with pytest.raises(ValueError, match="inner layer"):
        backpropagate(unroll(stack), states(4), expected)


def test_a_scaled_start_standardizes_the_total_input(rows):
    total_input = scaled_start(rows, 300, Binary(), Binary()).hidden_input(rows)
    assert abs(total_input.mean(axis=0)).max() < 1e-4 and 0.8 < total_input.var() < 1.2


def test_a_pipelines_y_does_not_change_a_dbn(rows):
    piped = make_pipeline(quick(DBN), LogisticRegression()).fit(rows, NAMES)[0]
    assert piped.labels_ is None and same(piped, quick(DBN).fit(rows))


def test_a_layer_is_untouched_by_those_above_it(rows):
    deep = quick(DBN, n_hidden=(5, 3, 4), epochs=(2, 2, 1)).fit(rows, labels=NAMES)
    assert same(deep, quick(DBN).fit(rows)) and set(deep.history_["layer"]) == {1, 2, 3}


def test_a_trained_net_draws_the_class_that_is_asked_for(rows):
    net = quick(DBN, n_hidden=(6, 6), epochs=60).fit(rows, labels=NAMES)
    for name in net.labels_:
        drawn = net.sample(100, label=name, means=True, random_state=0)
        assert abs(drawn.mean(axis=0) - rows[name == NAMES].mean(axis=0)).mean() < 0.15


@pytest.mark.parametrize("pretraining", [{"epochs": 10}, False])
def test_fine_tuning_learns(rows, pretraining):
    settings = {"pretraining": pretraining, "epochs": 30, "n_hidden": (10, 4)}
    assert quick(DBNClassifier, **settings).fit(rows, NAMES).score(rows, NAMES) > 0.95
    coder = quick(DBNAutoencoder, **settings).fit(rows)
    copies = coder.inverse_transform(coder.transform(rows))
    assert np.allclose(copies, coder.reconstruct(rows), atol=1e-5)
    assert -coder.score(rows) == pytest.approx(((copies - rows) ** 2).sum(axis=1).mean(), rel=1e-4)
    assert -coder.score(rows) < 0.4 * rows.var(axis=0).sum()


def test_the_default_rate_leaves_a_wide_net_well_calibrated():
    digits = datasets.mnist(grey=True)
    net = DBNClassifier((300, 300), pretraining=False, epochs=3, device="cpu", random_state=0)
    log_p = net.fit(digits.train, digits.train_labels).predict_log_proba(digits.test)
    assert log_p[np.arange(2000), digits.test_labels].mean() > -0.4  # −0.6 at a narrow net's rate


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_net_learns_where_pretraining_has_nothing_to_find(seed):
    X = np.random.default_rng(seed).normal(size=(1500, 6))
    y = X[:, 0] * X[:, 1] > 0
    net = DBNClassifier(device="cpu", random_state=seed).fit(X[:1000], y[:1000])
    assert net.score(X[1000:], y[1000:]) > 0.9
    assert "random weights were added" in net.settings_["pretraining"].reason


def test_unlabeled_rows_reach_the_pretraining_only(rows):
    net = quick(DBNClassifier).fit(rows[:30], NAMES[:30], unlabeled=rows[30:])
    assert net.pretraining_history_["cases"][-1] == 130 and net.history_["cases"][-1] == 60


def test_early_stopping_keeps_the_net_that_was_best_on_validation(rows):
    wrong = np.roll(NAMES, 1)
    options = [{"epochs": 40, "early_stopping": on} for on in (True, False)]
    nets = [quick(DBNClassifier, **o).fit(rows, NAMES, validation=(rows, wrong)) for o in options]
    kept, last = (net.predict_log_proba(rows)[wrong[:, None] == net.classes_] for net in nets)
    assert kept.mean() > last.mean() + 0.5
    assert same(nets[1], quick(DBNClassifier, epochs=40).fit(rows, NAMES))


@each_kind
def test_every_form_of_the_rows_gives_one_model(kind, rows):
    expected = answers(quick(kind).fit(rows, NAMES), rows)
    forms = np.ndarray.tolist, np.bool_, np.float64, np.asfortranarray, sparse.csr_array
    for form in (*forms, pd.DataFrame):
        found = answers(quick(kind).fit(form(rows), NAMES), form(rows))
        assert np.allclose(found, expected, atol=1e-4), form


@each_kind
def test_a_table_survives_saving_pickling_and_cloning(kind, rows, tmp_path):
    table = pd.DataFrame({"size": 50 + 9 * rows.sum(axis=1), "flag": rows[:, 0] > 0, "name": NAMES})
    labels = {"labels" if kind is DBN else "y": pd.Series(NAMES, dtype=object)}
    model = quick(kind, learning_rate=LinearDecay(0.01)).fit(table, **labels)
    model.save(tmp_path / "net.rbm")
    pickled, refitted = pickle.loads(pickle.dumps(model)), clone(model).fit(table, **labels)
    for other in (load(tmp_path / "net.rbm"), pickled, refitted):
        assert np.array_equal(answers(other, table), answers(model, table))
        assert other.settings_ == model.settings_
    assert np.array_equal(answers(model, table.iloc[:, ::-1]), answers(model, table))
    if kind is not DBNClassifier:
        made = model.sample(5) if kind is DBN else model.reconstruct(table)
        assert list(made) == list(table) and set(made["name"]) <= set(NAMES)


@pytest.mark.parametrize(
    "kind, settings, arguments, message",
    [
        (DBN, {"n_hidden": 5}, {}, "is an RBM"),
        (DBN, {"n_hidden": (5, 0)}, {}, "n_hidden must be"),
        (DBN, {"epochs": (1, 2, 3)}, {}, "one for each of the 2"),
        (DBN, {"learning_rate": (0.1, -1)}, {}, "learning_rate must be"),
        (DBN, {"early_stopping": True}, {}, "needs held-out"),
        (DBN, {}, {"X": np.full((130, 12), np.nan)}, "NaN"),
        (DBN, {}, {"labels": NAMES[:5]}, "labels"),
        (DBN, {}, {"labels": np.linspace(0, 1, 130)}, "continuous"),
        (DBN, {}, {"labels": NAMES, "validation": np.ones((3, 12))}, "must be a pair"),
        (DBNClassifier, {}, {"y": None}, "requires y"),
        (DBNClassifier, {}, {"y": np.zeros(130)}, "1 class"),
        (DBNClassifier, {"pretraining": False}, {"unlabeled": np.ones((3, 12))}, "Only pretr"),
        (DBNClassifier, {"pretraining": "yes"}, {}, "pretraining must be"),
        (DBNClassifier, {"pretraining": {"depth": 2}}, {}, "can set only"),
        (DBNClassifier, {"learning_rate": SteeredRate()}, {}, "made for an RBM"),
        (DBNAutoencoder, {"n_hidden": ()}, {}, "at least 1"),
        (DBNAutoencoder, {"n_hidden": (5, "auto")}, {}, "list numbers"),
        (DBNAutoencoder, {}, {"validation": np.ones((3, 5))}, "5 features"),
    ],
)
def test_a_refused_fit_says_why_and_keeps_the_old_model(kind, settings, arguments, message, rows):
    model = quick(kind).fit(rows, NAMES)
    before = answers(model, rows)
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(**{"X": rows, "y": NAMES, **arguments})
    assert np.array_equal(answers(model, rows), before)


def test_bad_questions_are_refused(rows, labeled):
    for kind in KINDS:
        with pytest.raises(NotFittedError):
            answers(quick(kind), rows)
    for ask, message in [
        (lambda: labeled[0].sample(3, label="maybe"), "label must be one of"),
        (lambda: labeled[0].log_likelihood_bound([[0.5, 0, 1]]), "0"),
        (lambda: labeled[0].log_likelihood_bound(states(3), draws=1), "draws must be"),
        (lambda: quick(DBN).fit(rows).sample(3, label=0), "no labels"),
        (lambda: quick(DBNAutoencoder).fit(rows).inverse_transform(rows), "codes of 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()


@pytest.mark.parametrize(
    "settings",
    [{"momentum": 0}, {"weight_decay": Piecewise([0.1, 0], [1])}, {"max_seconds": 1e-9}],
)
@each_kind
def test_a_setting_acts(kind, settings, rows):
    usual = quick(kind, momentum=0.5).fit(rows, NAMES)
    assert not same(clone(usual).set_params(**settings).fit(rows, NAMES), usual)


@each_kind
def test_trouble_leaves_a_usable_model(kind, rows):
    def interrupt(run):
        if run.steps:
            raise KeyboardInterrupt

    with pytest.warns(DivergenceWarning, match="learning_rate"):
        assert np.isfinite(answers(quick(kind, learning_rate=1e6).fit(rows, NAMES), rows)).all()
    with pytest.raises(KeyboardInterrupt):
        (net := quick(kind)).fit(rows, NAMES, callback=interrupt)
    assert np.isfinite(answers(net, rows)).all()


@each_kind
def test_watching_changes_nothing(kind, rows):
    panels = [] if kind is DBN else quick(kind).fit(rows, NAMES)._panels(None, True)

    def draw(run):
        return run.done and "layer" not in run.memory and [panel.draw(run) for panel in panels]

    watched = quick(kind).fit(rows, NAMES, monitor=True, callback=draw)
    assert same(watched, quick(kind).fit(rows, NAMES))
    assert "12 × 5 × 3" in watched._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize("name", ["dbn", "dbn_classifier", "dbn_autoencoder"])
def test_a_saved_file_still_opens_and_a_damaged_one_is_refused(name, tmp_path):
    path = ROOT / f"tests/saved/{name}_format_2.rbm"
    recorded = json.loads(path.with_suffix(".json").read_text("utf-8"))
    assert np.allclose(answers(load(path), recorded["rows"]), recorded["answers"], atol=1e-5)
    header, arrays = read_archive(path)
    write_archive(tmp_path / "short.rbm", header, {**arrays, "weights/1": arrays["weights/1"][1:]})
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "short.rbm")


def test_the_manual_lists_every_argument_and_its_example_runs(examples):
    names = examples("dbn", describes=KINDS)
    assert names["accuracy"] > 0.75 and names["bound"].value > -55


@pytest.mark.gpu
def test_a_replayed_step_of_fine_tuning_is_the_cpus(rows):
    results = []
    for device in ("cpu", "gpu"):
        net = as_autoencoder([model.to(get_device(device)) for model in random_stack((12, 5, 3))])
        Run(FineTuner(net, 0.05, stages=[Momentum()]), rows, batch_size=20, epochs=3).advance()
        results.append(to_numpy(net.weights))
    assert np.allclose(*results, atol=5e-3)


@pytest.mark.gpu
@each_kind
def test_cupy_input_trains_on_the_gpu_and_answers_as_on_the_cpu(kind, rows):
    there, labels = get_device("gpu").put(rows), {"labels" if kind is DBN else "y": NAMES}
    model = quick(kind, device="gpu", epochs=20).fit(there, **labels)
    found = answers(model, there)
    assert type(found) is type(there)
    if kind is DBN:
        assert model.sample(3, label="bee").shape == (3, 12)
        assert model.log_likelihood_bound(there).value > 12 * np.log(0.5)
    assert np.allclose(to_numpy(found), answers(model.set_params(device="cpu"), rows), atol=5e-3)
