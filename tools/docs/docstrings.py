"""Write an object's signature and docstring as Markdown."""

import ast
import inspect
import re
import textwrap
from typing import Any

from .markdown import escape, fenced

_WIDTH = 100
_QUALIFIER = re.compile(r"\b(?:rbm_nb|collections|typing|numpy|pathlib)\.(?:\w+\.)*")


class _Verbatim(str):
    """Text that `inspect.Signature` prints without quotes."""

    def __repr__(self) -> str:
        return str(self)


def signature(name: str, thing: Any, method: bool = False) -> str:
    """How to call a function or a class, with one argument to a line if it is long."""
    function = thing.__init__ if inspect.isclass(thing) else thing
    if inspect.ismethoddescriptor(function) or getattr(thing, "_is_protocol", False):
        bases = ", ".join(base.__name__ for base in thing.__bases__ if base is not object)
        return fenced(f"class {name}({bases})".removesuffix("()"), "python")
    real, written = inspect.signature(thing), _annotations(function)
    arguments: list[str] = []
    for each in list(real.parameters.values())[method:]:
        if each.kind is each.KEYWORD_ONLY and not any(text[0] == "*" for text in arguments):
            arguments.append("*")
        default = _Verbatim(each.default.__name__) if inspect.isroutine(each.default) else None
        annotation = written.get(each.name, each.annotation)
        text = str(each.replace(annotation=annotation, default=default or each.default))
        arguments.append(_QUALIFIER.sub("", text))
    returns = f" -> {written['return']}" if "return" in written and function is thing else ""
    call = f"{name}({', '.join(arguments)}){returns}"
    if len(call) > _WIDTH:
        call = "\n".join([f"{name}(", *(f"    {text}," for text in arguments), f"){returns}"])
    return fenced(call, "python")


def _annotations(function: Any) -> dict[str, _Verbatim]:
    """Annotations as they were written, since at run time an alias such as `Array` is `Any`."""
    try:
        node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, IndentationError):  # a dataclass's __init__, or Matplotlib's
        return {}
    if not isinstance(node, ast.FunctionDef):
        return {}
    found = {a.arg: a.annotation for a in ast.walk(node.args) if isinstance(a, ast.arg)}
    found["return"] = node.returns
    return {name: _Verbatim(ast.unparse(each)) for name, each in found.items() if each}


def prose(docstring: str) -> str:
    """A docstring, with each section such as "Args:" as a table, and examples as code."""
    blocks = []
    for block in docstring.split("\n\n"):
        heading, _, rest = block.partition("\n")
        rows = [row.partition(": ") for row in re.split(r"\n(?! )", textwrap.dedent(rest))]
        if re.fullmatch(r"\w+:", heading) and all(colon for _, colon, _ in rows):
            lines = [f"| {heading[:-1].replace('Args', 'Arguments')} | |", "|---|---|"]
            for names, _, meaning in rows:
                names = ", ".join(f"`{name}`" for name in names.split(", "))
                lines.append(f"| {names} | {escape(' '.join(meaning.split()))} |")
            blocks.append("\n".join(lines))
        elif block.startswith((" ", ">>>")) or rest.startswith(" "):
            blocks.append(fenced(textwrap.dedent(block), ""))
        else:
            blocks.append(escape(block))
    return "\n\n".join(blocks)
