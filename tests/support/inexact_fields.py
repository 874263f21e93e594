"""Fields that import, though no CRD says the same as they do."""

import enum
from datetime import datetime
from typing import Any

from msgspec import UNSET, UnsetType

from reconciler import Condition, Struct
from support.generated_classes import Tier
from support.typed_tools import limited, ready


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Span(Struct, frozen=True):
    start: int = 0


class LongSpan(Span, frozen=True):
    end: int = 0


class Checked(Struct):
    size: int

    def __post_init__(self):
        if self.size == 13:
            raise ValueError("Unlucky.")


def extra(type_, **keywords):
    return limited(type_, extra_json_schema=keywords)


RULE = {"x-kubernetes-validations": [{"rule": "size(self) < 9"}]}

# By each field's name: its type and default, and words of its warning.
WARNED = {
    "lost_none": ((int | None, 3), "None is not written, so it reads as the default"),
    "none_or_unset": ((int | None | UnsetType, UNSET), "it reads as the default"),
    "required_any": ((Any,), "None is not written, so the server refuses"),
    "odd_bound": ((limited(int, le=2**62 + 9),), "rounded form of the maximum"),
    "odd_factor": ((limited(int, multiple_of=2**53 + 1),), "cannot hold multiple_of"),
    "large_bound": ((limited(float, le=2.0**62), 2.0**62), "rounds numbers as large"),
    "open_bound": ((limited(float, lt=1e18),), "rounds numbers as large"),
    "halves": ((limited(float, multiple_of=0.5), 1e300), "multiple_of=0.5 roughly"),
    "two_limits": ((int | limited(float, ge=0),), "float's limits to both"),
    "flags": ((Access, Access.READ | Access.WRITE), "combined flags"),
    "verbose": ((limited(str, pattern="(?x) a"),), "RE2 does not allow (?x)"),
    "repeats": ((limited(str, pattern="(a{50}b){30}"),), "more than 1000 repeats"),
    "boundary": ((limited(str, pattern=r"\bé"), "é"), r"\b knows only some of Unicode"),
    "many_keys": ((dict[limited(str, max_length=3), int],), "a small Meta(max_length=)"),
    "repeated_keys": ((list[dict[Tier, int]],), "does not check its keys"),
    "untyped_keys": ((dict[Tier, Any],), "Use plain str for the keys"),
    "naive_default": ((datetime, datetime(2020, 1, 1)), "has no time zone"),
    "newline_default": ((limited(str, pattern="^a$"), "a\n"), "only in Python"),
    "subclass_default": ((Span, LongSpan()), "unknown field end"),
    "twin_default": ((tuple[Condition, ...], (ready(), ready())), "two items of one type"),
    "unique": ((extra(list[str], uniqueItems=True),), "x-kubernetes-list-type: set"),
    "unknown_keyword": ((extra(str, deprecated=True),), "no such deprecated"),
    "wrong_keyword": ((extra(int, exclusiveMinimum=5),), "no such exclusiveMinimum"),
    "closed": ((extra(Span, additionalProperties=False),), "no such additionalProperties"),
    "other_type": ((extra(int, type="number"),), "replaces the type"),
    "null_items": ((list[extra(int, nullable=True)],), "makes it nullable"),
    "ruled_bytes": ((extra(bytes, **RULE), b""), "refuses empty bytes"),
    "checked": ((Checked,), "__post_init__"),
}
