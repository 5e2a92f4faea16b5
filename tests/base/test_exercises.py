"""Every solution passes, no untouched stub does, and each known mistake gets its own message."""

import re
import sys
from types import ModuleType

import pytest
from course import CHAPTERS, cells, sources

from rbm_nb.base.exercises import Exercise


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_a_chapters_exercises(path, monkeypatch):
    module = ModuleType("chapter")
    monkeypatch.setitem(sys.modules, "chapter", module)  # dataclasses look their module up
    names = vars(module)
    for source in sources(path, "export", "setup", "checker"):
        exec(source, names)
    found = cells(path)
    stubs = [index for index, (role, _) in enumerate(found) if role == "exercise"]
    assert 3 <= len(stubs) <= 5
    for index in stubs:
        stub, _, call = found[index][1].rpartition("\n")
        exec(stub, names)
        assert eval(call, names).status == "unsolved", call

        solution = found[index + 1][1]
        assert solution.startswith("<details>"), "a folded solution follows each stub"
        exec(re.search(r"```python\n(.*?)```", solution, re.DOTALL)[1], names)
        verdict = eval(call, names)
        assert verdict.status == "passed", (call, verdict)

        checker = names[call.partition("(")[0]]
        assert checker(lambda *_: None).status == "wrong", call
        assert checker.mistakes, f"{call} knows no mistakes"
        for message, mistake in checker.mistakes.items():
            verdict = checker(mistake)
            assert verdict.status == "wrong" and message in verdict.message, (call, verdict)


def test_a_checker_reports_errors_as_text_and_protects_its_cases():
    check = Exercise(lambda rng: (rng.normal(size=3),), lambda x: 2 * x)

    def doubles_in_place(x):
        x *= 2
        return x

    assert check(doubles_in_place).status == "passed"
    assert "at [0]" in check(lambda x: 3 * x).message
    assert "&lt;b&gt;" in check(lambda x: float("<b>"))._repr_html_()
