"""Generate the API reference from the library itself."""

import ast
import importlib
import inspect
import pkgutil
import re
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import rbm_nb

from .docstrings import prose, signature
from .markdown import escape, fenced
from .pages import Page
from .sidebar import SECTIONS


def reference() -> dict[Path, Page]:
    """An overview, a page for each top-level name, and a page for each package's modules."""
    top = {name: getattr(rbm_nb, name) for name in sorted(rbm_nb.__all__, key=_prominence)}
    pages, overview = {}, ["| `from rbm_nb import` | |", "|---|---|"]
    for name, thing in top.items():
        overview.append(f"| [`{name}`]({name}.md) | {_summary(thing)} |")
        body = _module(thing, 2) if inspect.ismodule(thing) else _entry(name, thing, 2, name)
        pages[name] = Page(name, body)

    overview += ["", "## Modules", "", "| Module | |", "|---|---|"]
    for package, modules in _public_modules().items():
        parts = []
        for module in modules:
            name = module.__name__
            overview.append(f"| [`{name}`]({package}.md#{name}) | {_summary(module)} |")
            parts += [f"## `{name.split('.')[-1]}` {{#{name}}}", _module(module, 3, top)]
        pages[package] = Page(f"rbm_nb.{package}", "\n\n".join(parts))

    note = "[What is promised](../manual/architecture.md#what-is-public) is a part of this."
    pages = {"index": Page("The library", "\n".join([note, "", *overview])), **pages}
    return {Path("reference", f"{name}.md"): page for name, page in pages.items()}


def _prominence(name: str) -> tuple[bool, bool, str]:
    return not name.startswith("RBM"), name.islower(), name


def _public_modules() -> dict[str, list[ModuleType]]:
    packages: dict[str, list[ModuleType]] = {name: [] for name in SECTIONS}
    for found in pkgutil.walk_packages(rbm_nb.__path__, "rbm_nb."):
        if not (found.ispkg or re.search(r"\.(_|tables|fitting)", found.name)):
            module = importlib.import_module(found.name)
            packages.setdefault(found.name.split(".")[1], []).append(module)
    return {name: sorted(each, key=_notebook) for name, each in packages.items() if each}


def _notebook(module: ModuleType) -> str:
    """The notebook that wrote a module, as nbdev records it in the module's header."""
    header = re.search(r"File to edit: \S*?nbs/(\S+)\.ipynb", inspect.getsource(module))
    if not header:
        raise ValueError(f"No notebook writes {module.__name__}.")
    return header[1]


def _source(thing: Any) -> str:
    notebook = _notebook(inspect.getmodule(thing) or thing)
    return f"[Source: [{escape(notebook)}.ipynb](../{notebook}.md)]{{.source}}"


def _summary(thing: Any) -> str:
    return escape(" ".join((inspect.getdoc(thing) or "").partition("\n\n")[0].split()))


def _module(module: ModuleType, level: int, elsewhere: dict[str, Any] | None = None) -> str:
    """Every name in `__all__`. One with a page of its own, in `elsewhere`, is only a link."""
    parts = [f"{_summary(module)} {_source(module)}"]
    text = inspect.getsource(module)
    values = {
        ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target): node
        for node in ast.parse(text).body
        if isinstance(node, ast.Assign | ast.AnnAssign)
    }
    for name in module.__all__:
        thing, anchor = getattr(module, name), f"{module.__name__}.{name}"
        parts.append(f"{'#' * level} `{name}` {{#{anchor}}}")
        if elsewhere and elsewhere.get(name) is thing:
            parts.append(f"See [`rbm_nb.{name}`]({name}.md).")
        elif name in values:  # a constant or a type alias
            parts.append(fenced(ast.get_source_segment(text, values[name]) or name, "python"))
        else:
            parts.append(_entry(name, thing, level + 1, anchor))
    return "\n\n".join(parts)


def _entry(name: str, thing: Any, level: int, anchor: str) -> str:
    """A function, or a class with its public methods and properties at heading `level`."""
    parts = [signature(name, thing), prose(inspect.getdoc(thing) or ""), _source(thing)]
    if not inspect.isclass(thing):
        return "\n\n".join(parts)
    members = {}
    for member in dir(thing):
        value = inspect.getattr_static(thing, member)
        if member.startswith("_") and member != "__call__":
            continue
        if isinstance(value, property | cached_property):
            function = value.fget if isinstance(value, property) else value.func
            members[member] = function, fenced(f"{name}.{member}  # a property", "python")
        elif inspect.isfunction(function := getattr(thing, member, None)):
            bound = not isinstance(value, staticmethod)
            members[member] = function, signature(member, function, method=bound)
        elif inspect.ismethod(function):
            members[member] = function, signature(f"{name}.{member}", function)

    def order(member: str) -> tuple[bool, bool]:
        return not members[member][0].__module__.startswith("rbm_nb"), member != "fit"

    for member in sorted(members, key=order):
        function, call = members[member]
        parts += [f"{'#' * level} `{name}.{member}` {{#{anchor}.{member}}}", call]
        library = function.__module__.partition(".")[0]
        if library != "rbm_nb":  # the rest of its docstring is for that library's own site
            parts.append(f"{_summary(function)} Inherited from `{library}`.")
            continue
        parts.append(prose(inspect.getdoc(getattr(thing, member)) or ""))
        if function.__module__ != thing.__module__:
            parts.append(_source(function))
    return "\n\n".join(parts)
