"""The manual's examples run, and its table of settings is complete."""

import pytest
from course import ROOT

from rbm_nb import RBM


def test_the_usage_examples_run(examples):
    names = examples("usage")
    assert names["rbm"].history_["epoch"][-1] == 7 and names["estimate"].method == "exact"


def test_every_argument_is_in_the_table():
    page = (ROOT / "nbs/manual/settings.md").read_text("utf-8")
    assert [name for name in RBM().get_params() if f"`{name}`" not in page] == []


def test_the_table_examples_run(examples):
    names = examples("tables")
    assert (names["filled"]["target"] == names["table"]["target"]).mean() > 0.95
    assert names["flowers"].shape == (5, 5)


def test_the_tuning_example_runs(examples):
    rbm = examples("tuning")["rbm"]
    assert rbm.settings_["tune"].value and rbm.settings_["batch_size"].reason == "given"


@pytest.mark.slow
def test_the_sweep_example_runs(examples):
    names = examples("sweeps")
    assert names["results"].best == {"learning_rate": 0.3, "n_hidden": 10}
    assert names["winner"].weights_.shape == (196, 10)


def test_the_large_data_example_runs(examples):
    assert examples("large_data")["features"].shape[1] == 8
