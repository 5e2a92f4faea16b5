"""The wheel, built from an sdist, installed away from the checkout."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from course import NOTEBOOKS, ROOT
from jupyter import is_up, server_arguments, until
from scipy import stats

from rbm_nb import datasets, load
from rbm_nb.api.command import cases


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    pytest.importorskip("build")
    folder = tmp_path_factory.mktemp("wheel")
    leave_out = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "_docs", "_proc")
    shutil.copytree(ROOT, folder / "source", ignore=leave_out)
    python = [sys.executable, "-m"]
    quietly = {"check": True, "capture_output": True, "cwd": folder}
    subprocess.run([*python, "build", "--no-isolation", "--outdir", ".", "source"], **quietly)
    (wheel,) = folder.glob("*.whl")
    subprocess.run(
        [*python, "pip", "install", "--no-deps", "--no-index", "--target", "site", wheel], **quietly
    )
    # The rest of the path may hold CuPy, and the package that runs it on host memory.
    path = [folder / "site", *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    return folder / "site", {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}


def run_as_a_user(script, installed, folder):
    """What `script` prints, with the installed package and none of the tests' dependencies."""
    site, environment = installed
    start = ["import cupy_on_host"] * ("cupy_on_host" in sys.modules) + [
        "import sys",
        "from importlib.machinery import PathFinder",
        "find, absent = PathFinder.find_spec, ('pandas', 'pytest', 'hypothesis')",
        "PathFinder.find_spec = lambda name, *more: None if name in absent else find(name, *more)",
        "import rbm_nb",
        f"assert rbm_nb.__file__.startswith({str(site)!r})",
    ]
    command = [
        sys.executable,
        "-c",
        "\n".join([*start, script, "assert 'pandas' not in sys.modules"]),
    ]
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "device",
    [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("gpu", marks=pytest.mark.gpu)],
)
def test_the_readmes_example_runs_in_small(installed, tmp_path, device):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    small = "n_hidden=12, max_seconds=10" + ", device='cpu'" * (device == "cpu")
    assert "n_hidden=500" in example
    printed = run_as_a_user(example.replace("n_hidden=500", small), installed, tmp_path)
    rbm, digits = load(tmp_path / "digits.rbm", device="cpu"), datasets.mnist()
    assert rbm.settings_["device"].value == device
    reported = float(re.search(r"[-−]([\d.]+)", printed)[1])
    assert -reported == pytest.approx(rbm.score(digits.test), abs=0.06)
    means = digits.train.mean(axis=0).clip(1e-4)
    assert -reported > stats.bernoulli.logpmf(digits.test, means).sum(axis=1).mean()


@pytest.mark.gpu
def test_check_gpu_passes_and_fits_in_a_bug_report(installed, tmp_path):
    script = "from rbm_nb.api.command import main; assert main(['check-gpu']) == 0"
    lines = run_as_a_user(script, installed, tmp_path).splitlines()
    assert re.fullmatch(r"(\d+) of \1 checks passed.", lines[-1]) and "cupy" in lines[1]
    assert len(list(cases())) < len(lines) < 40 and max(map(len, lines)) < 160


@pytest.mark.slow
def test_the_course_is_copied_out_and_never_over_an_edit(installed, tmp_path):
    site, environment = installed
    command = [site / "bin/rbm-nb", "course", "--no-open"]
    subprocess.run(command, env=environment, cwd=tmp_path, check=True)
    course = tmp_path / "rbm-course"
    copied = {path.relative_to(course) for path in course.rglob("*.*")}
    stored = [*ROOT.glob("nbs/claims/results/*"), ROOT / "nbs/claims/verdicts.csv"]
    wanted = [*NOTEBOOKS, *ROOT.glob("nbs/manual/*"), *stored]
    assert copied >= {path.relative_to(ROOT / "nbs") for path in wanted}

    (course / "index.ipynb").write_text("my notes")
    (course / "guide/01_introduction.ipynb").unlink()
    subprocess.run(command, env=environment, cwd=tmp_path, check=True)
    assert (course / "index.ipynb").read_text() == "my notes"
    assert (course / "guide/01_introduction.ipynb").exists()


@pytest.mark.slow
def test_the_installed_package_has_its_data(installed, tmp_path):
    site, environment = installed
    script = "import rbm_nb; print(rbm_nb.__file__, len(rbm_nb.datasets.mnist(grey=True).test))"
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=tmp_path)
    assert printed.decode().split() == [str(site / "rbm_nb/__init__.py"), "2000"]
    assert list(site.glob("*.dist-info/licenses/NOTICE"))


@pytest.mark.skipif(os.name != "posix", reason="stops the server by its process group")
@pytest.mark.slow
def test_the_command_starts_jupyterlab_on_the_course_map(installed, tmp_path):
    site, environment = installed
    address, arguments, folders = server_arguments(tmp_path)
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" > "{opened}"\n')
    browser.chmod(0o755)
    arguments = [*set(arguments) - {"--no-browser"}, "--ServerApp.use_redirect_file=False"]
    command = [site / "bin/rbm-nb", "course", tmp_path / "course", "--", *arguments]
    environment = {**environment, **folders, "BROWSER": str(browser)}
    with subprocess.Popen(command, env=environment, start_new_session=True) as server:
        try:
            until(lambda: is_up(address))
            assert "/lab/tree/index.ipynb" in until(lambda: opened.exists() and opened.read_text())
        finally:
            os.killpg(server.pid, 15)
