"""Fixtures and rules that all the tests share."""

import os
import re
import sys

import pytest
from course import ROOT
from hypothesis import settings
from models import MODELS, ROWS

from rbm_nb.base.arrays import get_device

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (device := get_device("auto")).name != "gpu":
        pytest.skip(device.reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    must_run = {"browser": os.environ.get("CI"), "gpu": "cupy_on_host" in sys.modules}
    if report.skipped and any(must_run.get(mark.name) for mark in item.iter_markers()):
        report.outcome, report.longrepr = "failed", f"May not be skipped: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def rows():
    """130 noisy copies of three patterns, 12 wide. Read-only, so nothing may change them."""
    return ROWS


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """Runs a manual page's examples in an empty folder, and gives the names that they define.

    The page must also name every argument of the estimators in `describes`.
    """
    monkeypatch.chdir(tmp_path)

    def run(name, describes=()):
        page, names = (ROOT / f"nbs/manual/{name}.md").read_text("utf-8"), {}
        arguments = [argument for kind in describes for argument in kind().get_params()]
        assert [argument for argument in arguments if f"`{argument}`" not in page] == []
        for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
            exec(code, names)
        return names

    return run


@pytest.fixture(params=MODELS, ids=lambda example: example.name)
def example(request):
    """Each public model in turn."""
    return request.param
