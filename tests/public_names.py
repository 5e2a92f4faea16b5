"""The public names and signatures, and whether a change to them would break a program.

A name is public if the README or the manual shows it, or a chapter uses it in its text or examples.
Run this file to add new ones to the record. It refuses to record a break.
"""

import importlib
import inspect
import json
import pkgutil
import re
import sys
from pathlib import Path

from course import CHAPTERS, ROOT, sources

import rbm_nb

RECORD = Path(__file__).with_suffix(".json")


def arguments_of(thing):
    """As in a `def` with no annotations: "name", "name=default", "*", "*args" or "**more"."""
    found = []
    for each in inspect.signature(thing).parameters.values():
        if each.kind is each.KEYWORD_ONLY and not any(name[0] == "*" for name in found):
            found.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = getattr(each.default, "__name__", None) or repr(each.default)
        found.append(stars + each.name + ("" if each.default is each.empty else f"={default}"))
    return found


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("rbm_nb")


def described(name, thing):
    """`name` and its members, each with its arguments, or None if it is not a function of ours."""
    if not inspect.isclass(thing):
        yield name, arguments_of(thing) if inspect.isroutine(thing) and is_ours(thing) else None
        return
    yield name, arguments_of(thing.__init__)[1:] if takes_arguments(thing) else None
    members = {member for kind in thing.__mro__ if is_ours(kind) for member in vars(kind)}
    if is_a_part(thing):  # what it inherits is promised once, in its base
        members = {m for m in vars(thing) if not hasattr(thing.__base__, m) or m == "__call__"}
    for member in sorted(members):
        # scikit-learn adds a set_…_request to its subclasses, differently in each version.
        if not re.fullmatch(r"_(?!_call__).*|set_\w+_request", member):
            value = getattr(thing, member)
            plain = inspect.isroutine(value) and is_ours(value)
            yield f"{name}.{member}", arguments_of(value) if plain else None


def is_a_part(kind):
    return not kind.__module__.startswith("rbm_nb.api")


def takes_arguments(kind):
    return not getattr(kind, "_is_protocol", False) and is_ours(kind.__init__)


def words_shown():
    """Every word that a reader sees as code, apart from the library's own source."""
    pages = [ROOT / "README.md", *ROOT.glob("nbs/manual/*.md")]
    prose = [p.read_text("utf-8") for p in pages if p.stem not in ("architecture", "contributing")]
    prose += [text for path in CHAPTERS for text in sources(path, "markdown")]
    code = [span[1] for text in prose for span in re.findall(r"(`+)(.+?)\1", text, re.DOTALL)]
    code += [text for path in CHAPTERS for text in sources(path, "code", "setup", "lab")]
    return set(re.findall(r"\w+", " ".join(code)))


def every_name():
    found = {f"rbm_nb.{name}": None for name in rbm_nb.__all__}
    for module in pkgutil.walk_packages(rbm_nb.__path__, "rbm_nb."):
        if not (re.search(r"\.(_|tables|fitting|claims)", module.name) or module.ispkg):
            module = importlib.import_module(module.name)
            for name in module.__all__:
                found.update(described(f"{module.__name__}.{name}", getattr(module, name)))
    return found


def public_names(recorded=()):
    """The names that are shown now, and those `recorded` that still exist."""
    shown, returned = words_shown() | {"__call__"}, {*rbm_nb.__all__, "Finding", "Diagnosis"}

    def is_shown(name):
        folder, *rest = name.split(".")[1:]
        return rest[1] in returned if folder == "api" else shown.issuperset(rest[1:])

    return {
        name: arguments
        for name, arguments in sorted(every_name().items())
        if name in recorded or is_shown(name)
    }


def by_position(arguments):
    stars = [at for at, name in enumerate(arguments) if name[0] == "*"]
    return [name.partition("=")[0] for name in arguments[: min(stars, default=None)]]


def still_takes(old, new):
    """Whether every call that suited the `old` arguments means the same to the `new`."""
    names = {each.partition("=")[0] for each in old}
    kept = all(e in new or any(n.startswith(f"{e}=") for n in new) for e in old if e != "*")
    optional = all("=" in each or each[0] == "*" or each in names for each in new)
    return kept and optional and by_position(new)[: len(by_position(old))] == by_position(old)


def breaks(old, new):
    """The `old` names that are gone from `new`, or that it calls differently."""
    return [
        name
        for name, arguments in old.items()
        if name not in new or (arguments and not still_takes(arguments, new[name] or []))
    ]


if __name__ == "__main__":
    recorded = json.loads(RECORD.read_text("utf-8")) if RECORD.exists() else {}
    if broken := breaks(recorded, now := public_names(recorded)):
        sys.exit(f"Released programs rely on these as they were: {broken}")
    lines = (f"{json.dumps(name)}: {json.dumps(arguments)}" for name, arguments in now.items())
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
