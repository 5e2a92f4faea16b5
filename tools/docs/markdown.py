"""Translate JupyterLab's Markdown into the CommonMark that Quarto is set to read."""

import re
from urllib.parse import unquote

_PARTS = re.compile(
    r"""
      (?P<code> ^[ ]*(?P<fence>`{3,}|~{3,})[^`\n]*\n (?s:.*?) ^[ ]*(?P=fence)[ ]*$
              | (?P<ticks>`+) .+? (?P=ticks)
              | \\[\\$`] )
    | (?P<dollars>\$\$?) (?P<formula> (?:\\.|[^$\\\n]|\n(?!\n))+ ) (?P=dollars)
    | \]\( (?P<page> [^():\s]+\.(?:ipynb|md) | (?=\#) ) (?:\#(?P<anchor>[^()\s]+))? \)
    | (?P<rule> (?:\A|(?<=\n\n)) -{3,}$ )
    """,
    re.MULTILINE | re.VERBOSE,
)


def anchor(heading: str) -> str:
    """Quarto's anchor for a heading, from its text or from JupyterLab's anchor for it."""
    return re.sub(r"[^\w-]", "", unquote(heading).lower().replace(" ", "-"))


def translate(text: str) -> str:
    """Lead links to the site's pages, and protect what Quarto would misread. Code is kept."""

    def replace(part: re.Match[str]) -> str:
        if part["code"]:
            return part[0]
        if part["rule"]:
            return "***"  # Quarto takes three hyphens to open a block of YAML
        if part["formula"]:
            # JupyterLab lifts formulas out first, so they may hold what looks like a list's
            # bullet or a table's rule.
            formula = " ".join(part["formula"].split())
            formula = formula.replace(r"\|", r"\Vert{}").replace("|", r"\vert{}")
            return part["dollars"] + formula + part["dollars"]
        page = re.sub(r"\.ipynb$", ".md", part["page"])
        return f"]({page}#{anchor(part['anchor'])})" if part["anchor"] else f"]({page})"

    return _PARTS.sub(replace, text)


def escape(text: str) -> str:
    """Plain text as Markdown. Only `code` keeps a meaning."""
    return re.sub(r"(`+).+?\1|([\\*_<>\[\]|$#~&{}])", lambda m: rf"\{m[2]}" if m[2] else m[0], text)


def fenced(text: str, language: str) -> str:
    """A block of code, in a fence that nothing inside it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
