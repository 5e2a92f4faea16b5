"""Ctrl-C loses no training and is not swallowed, and threads lose no pass."""

import copy
import os
import pickle
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from interrupts import interrupt, interrupted
from models import BY_NAME, ROWS, same_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from rbm_nb import RBM, RBMImputer, load
from rbm_nb.api import dbn
from rbm_nb.base import monitor
from rbm_nb.base.run import Run
from rbm_nb.base.sweeps import run_grid
from rbm_nb.fitting import job
from rbm_nb.guide.contrastive_divergence import Learner


def make(example):
    return example.make(epochs=60 if example.name == "RatingsRBM" else 12)


def press(*_, **__):
    raise KeyboardInterrupt


class Pressing:
    """A learner whose first step is interrupted."""

    step = press


@pytest.fixture
def notebook(monkeypatch):
    """As if in a kernel, with a monitor that draws nothing."""
    for module in monitor, job:
        monkeypatch.setattr(module, "running_kernel", object)
    monkeypatch.setattr(monitor, "_watch_frames", lambda run, panels: run.advance())


@pytest.mark.parametrize("watched", [False, True])
def test_an_interrupt_is_raised_and_the_fit_can_be_finished(example, watched, tmp_path):
    data, path = (example.X, example.y), tmp_path / "run"
    model = interrupted(make(example), *data, checkpoint=path, monitor=watched)
    assert all(np.isfinite(each).all() for each in example.outputs(model).values())
    assert same_model(load(path), model)
    with pytest.raises(KeyboardInterrupt):
        example.resume(model, callback=interrupt, checkpoint=path)
    whole = make(example).fit(*data)
    assert same_model(example.resume(model), whole)
    assert same_model(example.resume(load(path)), whole)


@pytest.mark.skipif(os.name != "posix", reason="Windows would end the process")
def test_a_real_signal_reaches_the_caller(example, tmp_path):
    calls, path = [], tmp_path / "run"
    whole = make(example).fit(example.X, example.y, callback=calls.append)
    sender = threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGINT))

    def send_near_the_end(run):
        calls.pop()
        if len(calls) == 1:
            sender.start()
        elif not calls:
            sender.join()  # so that it lands in the fit, however slow the thread

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    try:
        interrupted(
            make(example), example.X, example.y, callback=send_near_the_end, checkpoint=path
        )
    finally:
        signal.signal(signal.SIGINT, before)
    assert same_model(example.resume(load(path)), whole)


def test_a_good_model_is_not_saved_over_and_a_search_does_not_go_on(tmp_path):
    example, path = BY_NAME["RBM"], tmp_path / "model"
    (good := example.fit()).save(path)
    with pytest.raises(KeyboardInterrupt):
        example.fit(callback=press).save(path)
    assert same_model(load(path), good)
    with pytest.raises(KeyboardInterrupt):
        GridSearchCV(example.make(), {"n_hidden": [2, 3]}, cv=2).fit(ROWS, callback=press)


def once(monkeypatch, owner, name):
    """Make the next call of `owner.name` an interrupt."""
    original = getattr(owner, name)

    def pressed(*_, **__):
        monkeypatch.setattr(owner, name, original)
        press()

    monkeypatch.setattr(owner, name, pressed)


def test_an_interrupt_between_two_layers_keeps_the_first(monkeypatch):
    whole = make(BY_NAME["DBN"]).fit(ROWS)
    once(monkeypatch, dbn, "by_blocks")
    net = interrupted(make(BY_NAME["DBN"]), ROWS, callback=None)
    assert np.array_equal(net.weights_[0], whole.weights_[0]) and not same_model(net, whole)
    assert same_model(net.resume(ROWS), whole)


def test_an_interrupt_after_the_trials_keeps_them(monkeypatch):
    rbm = RBM(3, epochs=4, tune=True, method="pcd", random_state=0)
    whole = clone(rbm).fit(ROWS)
    once(monkeypatch, RBM, "_main_task")
    assert interrupted(rbm, ROWS, callback=None).trials_ == whole.trials_ != {}
    assert same_model(rbm.resume(ROWS), whole)


def test_an_interrupt_before_any_run_leaves_the_earlier_model(monkeypatch):
    rbm = BY_NAME["RBM"].fit()
    before = copy.copy(rbm)
    once(monkeypatch, RBM, "_main_task")
    assert same_model(interrupted(rbm, 1 - ROWS), before)


def test_partial_fit_and_the_imputer_raise_it_too(monkeypatch):
    rbm = RBM(4, random_state=0).partial_fit(ROWS)
    imputer, before = RBMImputer(RBM(4, epochs=2, random_state=0)), copy.copy(rbm)
    for train in rbm.partial_fit, imputer.fit:
        once(monkeypatch, Learner, "fault")
        with pytest.raises(KeyboardInterrupt):
            train(ROWS)
    assert same_model(rbm, before) and rbm.partial_fit(ROWS).history_["epoch"][-1] == 2
    assert same_model(imputer.rbm_.resume(ROWS), clone(imputer).fit(ROWS).rbm_)


def test_a_monitor_and_a_lab_raise_it_outside_a_notebook(monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        monitor.watch(Run(Pressing(), ROWS, epochs=1), [])
    lab = RBM(2).lab(ROWS)
    once(monkeypatch, Learner, "step")
    with pytest.raises(KeyboardInterrupt):
        lab.step()


@pytest.mark.filterwarnings("ignore:Training ended")
def test_in_a_notebook_only_a_live_monitor_takes_it_to_mean_stop(example, notebook):
    data = example.X, example.y
    with pytest.warns(UserWarning, match="Interrupted"):
        watched = make(example).fit(*data, monitor=True, callback=interrupt)
    unwatched = interrupted(make(example), *data)
    assert same_model(watched, unwatched)
    assert same_model(example.resume(watched), example.resume(unwatched))


def test_a_sweep_tells_a_stopped_monitor_from_a_warning_with_its_words(notebook):
    def stopped(seed):
        return monitor.watch(Run(Pressing(), ROWS, epochs=1), []).steps

    def wordy(seed):
        warnings.warn("Interrupted. Or so it says.", stacklevel=1)
        return seed

    with pytest.raises(KeyboardInterrupt):
        run_grid(stopped, {})
    with pytest.warns(UserWarning, match="so it says"):
        assert run_grid(wordy, {}).table["status"] == ["ok"] * 3


@pytest.mark.parametrize("method, arguments", [("partial_fit", ()), ("resume", (1,))])
def test_two_threads_lose_no_pass(method, arguments):
    shared, alone = (RBM(4, random_state=0).partial_fit(ROWS) for _ in range(2))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: getattr(shared, method)(ROWS, *arguments), range(20)))
    for _ in range(20):
        getattr(alone, method)(ROWS, *arguments)
    assert shared.history_["epoch"][-1] == 21 and same_model(shared, alone)
    for other in pickle.loads(pickle.dumps(shared)), copy.copy(shared), copy.deepcopy(shared):
        assert same_model(other, shared) and other.partial_fit(ROWS).history_["epoch"][-1] == 22
