"""The site's pages, sidebar, reference and check, without Quarto."""

import base64
import io
import re
from pathlib import Path

import nbformat
import pytest
from course import ROOT
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

import rbm_nb
from tools.docs.__main__ import prepare
from tools.docs.check import faults
from tools.docs.docstrings import prose, signature
from tools.docs.markdown import translate
from tools.docs.pages import Page, read
from tools.docs.sidebar import sidebar


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    prepare(ROOT / "nbs", folder)
    return folder


def page_of(folder, *cells):
    nbformat.write(new_notebook(cells=list(cells)), folder / "chapter.ipynb")
    return read(folder / "chapter.ipynb")


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("[7f](../claims/07.ipynb#Claim-7f)", "[7f](../claims/07.md#claim-7f)"),
        ("[`a`](a.md#Is-it,-then?) [b](#Lab:-roll)", "[`a`](a.md#is-it-then) [b](#lab-roll)"),
        ("| $|w|$ | $ a $ |", r"| $\vert{}w\vert{}$ | $a$ |"),
        ("$$a\n+ b$$", "$$a + b$$"),
        ("---\nSource: a book", "***\nSource: a book"),
        ("A heading\n---", None),
        ("[a](https://example.org/a.ipynb#Top) [b](verdicts.csv)", None),
        ("`[a](a.ipynb)` costs \\$1 | \\$2", None),
        ("```sh\necho $a | tee $b\n\n---\n```", None),
    ],
)
def test_markdown_is_translated_and_code_is_not(text, wanted):
    assert translate(text) == (wanted or text)


def test_a_chapter_keeps_its_text_code_and_figures_and_folds_its_checkers(tmp_path):
    Image.new("L", (3, 2)).save(png := io.BytesIO(), "png")
    figure = new_output(
        "display_data",
        {"image/png": base64.b64encode(png.getvalue()).decode()},
        metadata={"image/png": {"alt": 'A "ravine"'}},
    )
    page = page_of(
        tmp_path,
        new_markdown_cell("# 9. Momentum\n\n> Why?\n\nBy the end you can"),
        new_code_cell("#| default_exp guide.momentum"),
        new_code_cell("#| export\nimport no_such_module", outputs=[figure]),
        new_code_cell("check = 1", metadata={"tags": ["checker"]}),
    )
    assert page.title == "9. Momentum" and page.body.startswith("> Why?\n\nBy the end")
    assert "import no_such_module" in page.body and "default_exp" not in page.body
    assert re.search("<details>.*check = 1.*</details>", page.body, re.DOTALL)
    assert 'width="3" height="2" alt="A &quot;ravine&quot;"' in page.body
    assert page.pictures == {"chapter-1.png": png.getvalue()}


def test_a_page_that_needs_a_kernel_or_has_no_title_is_refused(tmp_path):
    widget = new_output("display_data", {"application/vnd.jupyter.widget-view+json": {}})
    with pytest.raises(ValueError, match="live widget"):
        page_of(tmp_path, new_markdown_cell("# Lab"), new_code_cell("lab", outputs=[widget]))
    with pytest.raises(ValueError, match="title"):
        page_of(tmp_path, new_markdown_cell("Once upon a time"))


def test_the_sidebar_follows_the_map_and_takes_in_what_the_map_leaves_out():
    names = ["beyond/a", "beyond/new", "beyond/z", "extras/a", "guide/01", "guide/02"]
    pages = {Path(f"{name}.md"): Page(name, "") for name in names}
    links = "[](beyond/a.md) [](guide/02.md) [](beyond/z.md) [](beyond/a.md)"
    _, *sections = sidebar(pages | {Path("index.md"): Page("Map", links)})
    order = [entry["text"] for section in sections for entry in section["contents"]]
    assert order == ["guide/01", "guide/02", "beyond/z", "beyond/a", "beyond/new", "extras/a"]


def test_every_notebook_and_page_is_in_the_sidebar(project):
    listed = (project / "sidebar.yml").read_text("utf-8")
    for path in [*ROOT.glob("nbs/[!.]*/*.ipynb"), *ROOT.glob("nbs/[!.]*/*.md")]:
        assert f'"{path.parent.name}/{path.stem}.md"' in listed


def test_the_reference_has_public_names_and_inherited_methods(project):
    pages = {path.stem: path.read_text("utf-8") for path in project.glob("reference/*.md")}
    assert set(rbm_nb.__all__) <= set(pages)
    for name in dir(rbm_nb.RBM):
        assert (f"{{#RBM.{name}}}" in pages["RBM"]) == (not name.startswith("_"))
    assert "{#rbm_nb.guide.momentum.Momentum}" in pages["guide"]
    assert "(../guide/09_momentum.md)" in pages["guide"]
    assert "._" not in pages["index"]


def test_signatures_and_docstrings_read_as_they_were_written():
    Array = object

    def scale(self, rows: Array, *, by=abs, limit: int = 0) -> Array: ...

    call = "scale(rows: Array, *, by=abs, limit: int = 0) -> Array"
    assert call in signature("scale", scale, method=True)
    text = prose("Scale *rows by `a_b`.\n\nArgs:\n    by, limit: c in\n        c |w|.")
    assert r"Scale \*rows by `a_b`." in text and r"| `by`, `limit` | c in c \|w\|. |" in text


def test_the_check_finds_each_kind_of_fault(tmp_path):
    (tmp_path / "guide").mkdir()
    (tmp_path / "index.html").write_text('<h2 id="top"></h2><a href="https://example.org">')
    page = tmp_path / "guide/a.html"
    page.write_text('<a href="../index.html#top"><a href="../"><a id="x" href="#x">')
    assert faults(tmp_path) == []
    for html, fault in {
        '<a href="b.html">': "dead link b.html",
        '<a href="../index.html#Top">': "dead anchor",
        '<a href="#top">': "dead anchor",
        '<img src="data:,">': "no alt text",
        '<span class="math inline">$a$</span>': "MathML",
        '<script src="https://example.org/a.js"></script>': "needs the network",
    }.items():
        page.write_text(html)
        (found,) = faults(tmp_path)
        assert fault in found
