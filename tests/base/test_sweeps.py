"""Grids of runs: in this process, in others, and on a Dask cluster."""

import os
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from oracles import same_parameters
from threadpoolctl import threadpool_info

from rbm_nb import RBM, RBMClassifier, load, sweep
from rbm_nb.base.plots import figure
from rbm_nb.base.sweeps import run_grid
from rbm_nb.guide.learning_rate import LinearDecay

RATES = {"learning_rate": [0.01, 0.3]}


def quick(**settings):
    return RBM(**{"n_hidden": 4, "epochs": 10, "method": "pcd", "device": "cpu", **settings})


def swept(rows, grid=RATES, rbm=None, **options):
    options = {"validation": rows[100:], "seeds": 2, "n_jobs": 1, "progress": False, **options}
    return sweep(rbm or quick(), grid, rows[:100], **options)


def test_each_row_is_the_fit_that_it_names(rows):
    results = swept(rows, {**RATES, "n_hidden": [2, 3]}, seeds=[7, 8])
    assert results.array().shape == (2, 2, 2) and results.best["learning_rate"] == 0.3
    for row in pd.DataFrame(results.table).itertuples():
        alone = quick(learning_rate=row.learning_rate, n_hidden=row.n_hidden, random_state=row.seed)
        assert row.score == alone.fit(rows[:100]).score(rows[100:]) and row.status == "ok"


@pytest.mark.parametrize("together", [False, True])
def test_a_run_that_diverges_is_a_row(rows, together):
    results = swept(rows, {"learning_rate": [1e4, 0.1]}, together=together)
    assert results.array("status").tolist() == [["diverged"] * 2, ["ok"] * 2]
    assert results.best == {"learning_rate": 0.1} and "diverged" in results.rows[0]["note"]


def test_labels_and_scores_of_ones_own(rows):
    labels = np.arange(130) % 3
    options = dict(y=labels[:100], validation=(rows[100:], labels[100:]))
    results = swept(rows, {"n_hidden": [8]}, RBMClassifier(epochs=30), **options)
    assert results.array().min() > 0.9
    sizes = swept(rows, {"n_hidden": [2, 5]}, score=lambda rbm, X: rbm.transform(X).shape[1])
    assert sizes.array().tolist() == [[2, 2], [5, 5]]


@pytest.mark.parametrize(
    ("grid", "options", "words"),
    [
        ({"learning_rate": [0.1, -1]}, {}, "learning_rate"),
        ({"learning_rate": 0.1}, {}, "list"),
        ({"method": "cd"}, {}, "list"),
        ({"rate": [0.1]}, {}, "rate"),
        ({"random_state": [1]}, {}, "seeds"),
        ([0.1], {}, "dict"),
        (RATES, {"seeds": 0}, "seed"),
        (RATES, {"seeds": 10**6}, "at most"),
        (RATES, {"validation": None}, "validation"),
        (RATES, {"validation": np.zeros((5, 3))}, "validation"),
        ({"method": ["auto"]}, {"together": True}, "pcd"),
        ({"l1_decay": [0.1]}, {"together": True}, "l1_decay"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run(rows, grid, options, words, monkeypatch):
    monkeypatch.setattr(joblib, "Parallel", None)
    with pytest.raises(ValueError, match=words):
        swept(rows, grid, **options)


def test_an_error_is_a_row_unless_every_run_has_one():
    with pytest.warns(UserWarning, match="3 of 6 runs failed.*ZeroDivision"):
        results = run_grid(lambda x, seed: {"score": 1 / x, "pair": [x, seed]}, {"x": [0, 2]})
    assert results.best == {"x": 2} and results.array("pair")[1, 1].tolist() == [2, 1]
    with pytest.raises(ValueError, match="Every run failed"):
        run_grid(lambda x, seed: 1 / x, {"x": [0]})


def test_stored_runs_are_reused_only_for_the_same_work(rows, tmp_path):
    def files():
        return len(list(tmp_path.glob("*.json")))

    first = swept(rows, folder=tmp_path)
    again = swept(rows, {"learning_rate": np.array([0.3, 1])}, folder=tmp_path)
    assert again.rows[:2] == first.rows[2:] and files() == 6
    alone = quick(learning_rate=0.01, random_state=0).fit(rows[:100])
    assert same_parameters(load(first.rows[0]["file"]), alone)
    swept(1 - rows, folder=tmp_path)
    swept(rows, rbm=quick(epochs=3), folder=tmp_path)
    swept(rows, folder=tmp_path, score=lambda rbm, X: 1)
    assert swept(rows, folder=tmp_path, score=lambda rbm, X: 2).array().min() == 2
    assert files() == 22


def test_an_interrupt_in_a_fit_keeps_what_finished_and_no_half_run(rows, tmp_path, monkeypatch):
    def interrupt(learner, probe):
        if learner.dials["learning_rate"] > 0.1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as caught:
        patch.setattr("rbm_nb.guide.contrastive_divergence.Learner.fault", interrupt)
        swept(rows, folder=tmp_path)
    cut = caught.value.results
    assert "2 of 4 runs left" in caught.value.__notes__[-1]
    assert cut.table["status"] == ["ok", "ok", "not run", "not run"]
    whole = swept(rows, folder=tmp_path)
    assert whole.rows[:2] == cut.rows[:2] and np.array_equal(whole.array(), swept(rows).array())


@pytest.mark.parametrize("suffix", [".json", ".rbm"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_run_with_a_truncated_file_is_made_again(rows, tmp_path, suffix, share):
    first = swept(rows, folder=tmp_path)
    model, path = load(first.rows[0]["file"]), Path(first.rows[0]["file"]).with_suffix(suffix)
    os.truncate(path, int(share * path.stat().st_size))
    again = swept(rows, folder=tmp_path)
    assert again.rows[1:] == first.rows[1:] and again.rows[0] != first.rows[0]  # in its seconds
    assert same_parameters(load(again.rows[0]["file"]), model)
    assert swept(rows, folder=tmp_path).rows == again.rows


def test_a_result_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    synced = []  # each file's number, and how many results had their names by then

    def sync(descriptor):
        synced.append((os.fstat(descriptor).st_ino, len(list(tmp_path.glob("*.json")))))

    monkeypatch.setattr(os, "fsync", sync)
    run_grid(lambda seed: seed, {}, seeds=1, folder=tmp_path)
    assert synced[0] == (next(tmp_path.iterdir()).stat().st_ino, 0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_joblibs_other_backends_give_the_same_scores(rows, tmp_path, backend):
    with joblib.parallel_config(backend=backend):
        results = swept(rows, n_jobs=2, folder=tmp_path)
    assert np.array_equal(results.array(), swept(rows).array())
    assert load(results.rows[0]["file"]).score(rows[100:]) == results.rows[0]["score"]


def about_the_worker():
    def trial(data, x, seed):
        threads = max(pool["num_threads"] for pool in threadpool_info())
        source = str(getattr(data, "filename", ""))
        return {
            "score": float(data.sum()),
            "threads": threads,
            "source": source,
            "pid": os.getpid(),
        }

    return trial


@pytest.mark.slow
def test_local_workers_share_the_data_and_agree_with_one_process(rows):
    table = run_grid(about_the_worker(), {"x": [1, 2]}, np.ones(10**5), n_jobs=2).table
    assert set(table["threads"]) == {1} and os.getpid() not in table["pid"]
    assert len(set(table["source"])) == 1 and table["source"][0]
    assert np.array_equal(swept(rows, n_jobs=2).array(), swept(rows).array())


@pytest.mark.slow
def test_a_killed_worker_loses_nothing_that_had_finished(tmp_path):
    def trial(folder, x, seed):
        while x == 3 and not Path(folder, "mended").exists():
            if len(list(Path(folder).glob("*.json"))) == 3:
                os._exit(1)
            time.sleep(0.05)
        return x + time.time()

    def call():
        return run_grid(trial, {"x": range(4)}, str(tmp_path), seeds=1, n_jobs=2, folder=tmp_path)

    with pytest.warns(UserWarning, match="1 of 4 runs left"):
        cut = call()
    (tmp_path / "mended").touch()
    assert call().rows[:3] == cut.rows[:3] and call().table["status"] == ["ok"] * 4


@pytest.mark.slow
def test_a_dask_cluster_gets_the_data_once_and_gives_the_same_scores(rows, tmp_path):
    def where(data, x, seed):
        time.sleep(0.05)
        return {"copy": f"{os.getpid()} {data.ctypes.data}", "pid": os.getpid()}

    local = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with (
        LocalCluster(**local) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        client.amm.stop()  # on its own clock, Dask's memory manager evicts an idle worker's copy
        results = swept(rows, n_jobs=None, folder=tmp_path)
        table = run_grid(where, {"x": range(6)}, np.ones(10**6), n_jobs=-1).table
    assert np.array_equal(results.array(), swept(rows).array())
    assert len(set(table["copy"])) == len(set(table["pid"])) and os.getpid() not in table["pid"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("method", ["pcd", "cd"])
def test_models_trained_together_are_like_those_trained_apart(rows, tmp_path, device, method):
    grid = {"learning_rate": [LinearDecay(0.02), 0.1, LinearDecay(0.3)], "weight_decay": [0, 0.3]}
    rbm = quick(epochs=30, method=method, device=device)
    apart, results = swept(rows, grid, rbm), swept(rows, grid, rbm, together=True, folder=tmp_path)
    assert np.ptp(apart.array()) > 1
    assert np.abs(apart.array().mean(axis=-1) - results.array().mean(axis=-1)).max() < 0.35
    last = load(results.rows[-1]["file"])
    assert last.settings_["weight_decay"].value == 0.3
    assert last.score(rows[100:]) == pytest.approx(results.rows[-1]["score"])
    assert last.resume(rows, 1).history_["epoch"][-1] == 1


def test_names_and_values_show_as_text():
    odd = ["<b>é</b>", r"$\nope$"]
    results = run_grid(lambda seed, **_: seed, {r"$\a$<i>": odd, "other": odd})
    assert "<b>" not in results._repr_html_() and "&lt;b&gt;é" in results._repr_html_()
    made, axes = figure()
    results.plot(axes)
    made.draw_without_rendering()
    assert [label.get_text() for label in axes.get_xticklabels()] == odd
