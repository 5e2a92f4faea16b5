"""The public names and signatures, and whether a change to them would break a program.

Run this file to add new ones to the record. It refuses to record a break.
"""

import importlib
import inspect
import json
import pkgutil
import re
import sys
from pathlib import Path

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
    for member in sorted(members):
        # scikit-learn adds a set_…_request to its subclasses, differently in each version.
        if not re.fullmatch(r"_(?!_call__).*|set_\w+_request", member):
            value = getattr(thing, member)
            plain = inspect.isroutine(value) and is_ours(value)
            yield f"{name}.{member}", arguments_of(value) if plain else None


def takes_arguments(kind):
    return not getattr(kind, "_is_protocol", False) and is_ours(kind.__init__)


def public_names():
    found = {f"rbm_nb.{name}": None for name in rbm_nb.__all__}
    for module in pkgutil.walk_packages(rbm_nb.__path__, "rbm_nb."):
        if "._" not in module.name and not module.ispkg:
            module = importlib.import_module(module.name)
            for name in module.__all__:
                found.update(described(f"{module.__name__}.{name}", getattr(module, name)))
    return dict(sorted(found.items()))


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
    now = public_names()
    if broken := breaks(json.loads(RECORD.read_text("utf-8")) if RECORD.exists() else {}, now):
        sys.exit(f"Released programs rely on these as they were: {broken}")
    lines = (f"{json.dumps(name)}: {json.dumps(arguments)}" for name, arguments in now.items())
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
