"""Label and field selectors: checked before they are sent, and matched against the cache."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from reconciler.objects.values import shown

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_VALUE = rf"(?:{_NAME})?"
_PRESENCE = re.compile(rf"(!?)\s*({_KEY})")
_EQUALITY = re.compile(rf"({_KEY})\s*(==|=|!=)\s*({_VALUE})")
_MEMBERSHIP = re.compile(rf"({_KEY})\s+(in|notin)\s*\(\s*({_VALUE}(?:\s*,\s*{_VALUE})*)\s*\)")
_COMPARISON = re.compile(rf"({_KEY})\s*([<>])\s*([0-9]+)")
_TERM = re.compile(r"(?:^|,)((?:[^,(]+|\([^)]*\)?)*+)")  # Up to a comma outside brackets.
_SELECTOR_FIELDS = {"matchLabels", "matchExpressions"}
_OPERATORS = {"In": "in", "NotIn": "notin", "Exists": "exists", "DoesNotExist": "absent"}
_FIELD_TERM = r"[^\s=!,]+(?:==|=|!=)(?:[^\\,=]|\\[\\,=])*"
_FIELDS = re.compile(rf"{_FIELD_TERM}(?:,{_FIELD_TERM})*")


class Requirement(NamedTuple):
    label: str
    operator: str  # in, notin, exists, absent, < or >
    values: frozenset[str] = frozenset()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.label)
        match self.operator:
            case "in":
                return value in self.values
            case "notin":
                return value not in self.values
            case "exists":
                return value is not None
            case "absent":
                return value is None
        if value is None or not value.isdecimal():
            return False
        (bound,) = self.values
        return int(value) < int(bound) if self.operator == "<" else int(value) > int(bound)


def parse_labels(selector: str) -> frozenset[Requirement]:
    return (_parse_short if len(selector) <= _SHORT else _parse_long)(selector)


def _parse(selector: str) -> frozenset[Requirement]:
    if not selector.strip():
        return frozenset()
    # The space keeps a leading comma from vanishing with its empty term.
    return frozenset(_requirement(term.strip(), selector) for term in _TERM.findall(f" {selector}"))


# A handler can put thousands of values in a selector, and other ones on every run.
_SHORT = 256
_parse_short, _parse_long = lru_cache(maxsize=1024)(_parse), lru_cache(maxsize=8)(_parse)


def labels_match(selector: str, labels: Mapping[str, str]) -> bool:
    return all(requirement.holds(labels) for requirement in parse_labels(selector))


def requirements_of(selector: object) -> frozenset[Requirement]:
    """Of a LabelSelector or a plain map of labels, as JSON. Raises ValueError for anything else."""
    if not isinstance(selector, dict):
        raise ValueError(
            f"A selector is a LabelSelector or a map of labels, not {shown(selector)}."
        )
    labels, expressions = selector, list[object]()
    if selector.keys() <= _SELECTOR_FIELDS and not any(type(it) is str for it in selector.values()):
        labels = selector.get("matchLabels") or {}
        expressions = selector.get("matchExpressions") or []
    if not (isinstance(labels, dict) and isinstance(expressions, list)):
        raise ValueError("In a selector, matchLabels is a map and matchExpressions a list.")
    equal = [{"key": key, "operator": "In", "values": [value]} for key, value in labels.items()]
    return frozenset(map(_expression, equal + expressions))


def as_text(requirements: frozenset[Requirement]) -> str:
    forms = {"in": "{} in ({})", "notin": "{} notin ({})", "exists": "{}", "absent": "!{}"}
    forms |= {"<": "{}<{}", ">": "{}>{}"}
    terms = (
        forms[one.operator].format(one.label, ",".join(sorted(one.values))) for one in requirements
    )
    return ",".join(sorted(terms))


def label_selector(requirements: frozenset[Requirement]) -> dict[str, object]:
    """As a LabelSelector. Raises ValueError for what only a string can say."""
    operators = {ours: theirs for theirs, ours in _OPERATORS.items()}
    expressions: list[dict[str, object]] = []
    for one in sorted(requirements, key=lambda one: (one.label, one.operator, sorted(one.values))):
        if one.operator not in operators:
            raise ValueError("A hook's selector cannot compare numbers. List the values with `in`.")
        values = {"values": sorted(one.values)} if one.values else {}
        expressions.append({"key": one.label, "operator": operators[one.operator], **values})
    return {"matchExpressions": expressions} if expressions else {}


def _expression(given: object) -> Requirement:
    fields = given if isinstance(given, dict) else {}
    label, operator, values = fields.get("key"), fields.get("operator"), fields.get("values") or []
    if not (isinstance(label, str) and re.fullmatch(_KEY, label)):
        raise ValueError(f"A selector's key is a label's name, not {shown(label)}.")
    if not (isinstance(operator, str) and operator in _OPERATORS):
        choices = ", ".join(_OPERATORS)
        raise ValueError(f"A selector's operator is one of {choices}, not {shown(operator)}.")
    if not isinstance(values, list) or bool(values) != (operator in ("In", "NotIn")):
        raise ValueError(f"In a selector, In and NotIn take values and the others none: {label}.")
    for value in values:
        if not (isinstance(value, str) and re.fullmatch(_VALUE, value)):
            raise ValueError(f"A selector asks for {shown(value)}, which no label can be.")
    return Requirement(label, _OPERATORS[operator], frozenset(values))


def check_label_name(label: str) -> None:
    if not re.fullmatch(_KEY, label):
        raise ValueError(f"{label!r} is not a label's name. Write one like example.com/site.")


def check_fields(selector: str) -> None:
    if selector and not _FIELDS.fullmatch(selector):
        raise ValueError(
            f"{selector!r} is not a field selector. "
            "Write one like status.phase=Running,spec.nodeName!=a."
        )


def name_selector(name: str) -> str:
    return "metadata.name=" + re.sub(r"[\\,=]", r"\\\g<0>", name)


def selected_name(fields: str) -> str:
    """The name that a field selector asks for. Empty if it asks for anything else."""
    match = re.fullmatch(r"metadata\.name==?([^\\,=]+)", fields)
    return match[1] if match else ""


def _requirement(term: str, selector: str) -> Requirement:
    if match := _PRESENCE.fullmatch(term):
        return Requirement(match[2], "absent" if match[1] else "exists")
    if match := _EQUALITY.fullmatch(term):
        return Requirement(match[1], "notin" if match[2] == "!=" else "in", frozenset([match[3]]))
    if match := _MEMBERSHIP.fullmatch(term) or _COMPARISON.fullmatch(term):
        return Requirement(match[1], match[2], frozenset(map(str.strip, match[3].split(","))))
    raise ValueError(
        f"{selector!r} is not a label selector: {term!r} cannot be read. "
        "Write one like 'app=web,tier in (a,b),!canary'."
    )
