"""The manual's examples run, and its table of settings is complete."""

import re

import pytest
from course import ROOT

from rbm_nb import RBM


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """Runs a page's examples in an empty folder, and gives the names that they define."""
    monkeypatch.chdir(tmp_path)

    def run(name):
        page, names = (ROOT / f"nbs/manual/{name}.md").read_text("utf-8"), {}
        for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
            exec(example, names)
        return names

    return run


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
