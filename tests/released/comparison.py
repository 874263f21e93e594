"""What in a surface would break a user of an earlier one. An addition breaks nobody.

A surface maps each name to its facts. A fact must stay equal, except that a list may grow, what is
`required` may become optional, and a `signature` may change in ways that no call can notice.
"""

import ast
from dataclasses import dataclass

from released import records


def assert_keeps_every_release(part, current):
    __tracebackhide__ = True
    found = [
        f"Since {release}, {change}."
        for release in records.RELEASES
        for change in breaks(records.read(release, part), current)
    ]
    assert not found, "\n".join(
        ["This breaks users. Restore it in the code, not in the record.", *found]
    )


def breaks(released, current):
    found = []
    for name, facts in released.items():
        if name not in current:
            found.append(f"{name} is gone")
            continue
        for fact, old in facts.items():
            found += (f"{name}: {one}" for one in _changes(fact, old, current[name].get(fact)))
    for name in current.keys() - released.keys():
        if current[name].get("required") and current[name].get("of") in released:
            found.append(f"{name} is new and required")
    return found


def _changes(fact, old, new):
    if fact == "signature" and new is not None:
        return _signature_changes(_parameters(old), _parameters(new))
    if isinstance(old, list):
        return [f"{item} is gone from its {fact}" for item in old if item not in (new or [])]
    if new == old or (fact == "required" and old):
        return []
    return [f"its {fact} was {old!r} and is {new!r}"]


@dataclass
class _Parameter:
    name: str  # With its stars, if it collects the other arguments.
    position: int | None
    by_keyword: bool
    default: str | None = None  # As source text.

    @property
    def required(self):
        return self.default is None and not self.name.startswith("*")


def _parameters(signature):
    arguments = ast.parse(f"def f{signature}: pass").body[0].args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    found = [
        _Parameter(one.arg, position, one in arguments.args, default and ast.unparse(default))
        for position, (one, default) in enumerate(zip(positional, defaults, strict=True))
    ]
    for one, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        found.append(_Parameter(one.arg, None, True, default and ast.unparse(default)))
    # No call can tell what these two are named.
    if arguments.vararg:
        found.append(_Parameter("*args", len(positional), False))
    if arguments.kwarg:
        found.append(_Parameter("**kwargs", None, False))
    return found


def _signature_changes(released, current):
    changes, added = [], list(current)
    for old in released:
        new = next((one for one in added if _is_same(old, one)), None)
        if new is None:
            changes.append(f"{old.name} is gone")
            continue
        added.remove(new)
        if old.position is not None and new.position is None:
            changes.append(f"{old.name} has become keyword-only")
        elif old.position not in (None, new.position):
            changes.append(f"{old.name} has moved")
        if old.by_keyword and not new.by_keyword:
            changes.append(f"{old.name} has become positional-only")
        if new.required and not old.required:
            changes.append(f"{old.name} has become required")
        elif old.default is not None and not _is_same_value(old.default, new.default):
            changes.append(f"the default of {old.name} was {old.default} and is {new.default}")
    return changes + [f"{one.name} is new and required" for one in added if one.required]


def _is_same(old, new):
    if old.by_keyword or old.name.startswith("*"):
        return new.name == old.name
    return new.position == old.position


def _is_same_value(old, new):
    try:
        return ast.literal_eval(old) == ast.literal_eval(new)  # So 0 may become 0.0.
    except ValueError:
        return old == new
