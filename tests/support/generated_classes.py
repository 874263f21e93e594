"""Random classes, values that they accept, and values that are nearly right.

Nothing here knows the schemas. The values of a type are those in `RAW` that msgspec accepts for it.
"""

import contextlib
import enum
import math
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType, field

from reconciler import Condition, ObjectMeta, Struct
from support.typed_tools import struct_with

INTEGER_BOUNDS = [-(2**63), 1 - 2**63, -(2**53), -5, 0, 1, 5, 2**53 + 1, 2**62 - 1, 2**63 - 1]
FLOAT_BOUNDS = [-1e300, -(2.0**63), -2.5, -0.5, 0, 0.1, 0.5, 2, 2.5, 1e18, 2.0**62, 2.0**63, 1e300]
PATTERNS = [
    *(r"^[a-z]+$", "a", r"^\d+$", r"^\w*$", r"^\S+$", r"\s", r"^\D*$", r"^[^\w]*$", r"^[\w.-]+$"),
    *(r"^[\s\S]{2}$", r"^[^\W_]+$", r"^[\s\d]+$", r"(?a)^\w+$", r"(?a)^\S*$", r"\ba", r"^a\Z"),
    *("(?i)^AB?$", "(?m)^b$", "(?s)^a.b$", "(?x) ^a b", "^a{,2}$", "^a{01}$", "^(a{50}){30}$"),
    *(r"^[\b\0]$", r"^\é$", r"^[\u00e9]$", r"^\N{DEGREE SIGN}?a$", "(?P<é>a)|b", "^[]a]+$", "^a{$"),
]

INTEGERS = [n + step for n in [*INTEGER_BOUNDS, -3, -1, 3] for step in (-1, 0, 1)]
FLOATS = [
    *(math.nextafter(x, towards) for x in FLOAT_BOUNDS for towards in (-math.inf, x, math.inf)),
    *(1.0, -1.0, 3.0, 0.3, 7.5, 1.0000000001, 4.9999999999, 5.0000000001, 1e-320, 1e20, 1e301),
]
TEXTS = {
    str: [
        *("", "a", "b", "ab", "aa", "aaa", "A", "a\n", "a\nb", "a b", "a{", "a{,2}", "a]", "12"),
        *("٣", "é", "éa", "²", "_", "°a", "\xa0", "\v", "\x1c", "\b", "\0", "😀😀", "free", "paid"),
    ],
    bytes: [
        *("", "YQ==", "YR==", "YWI=", "YWJj", "YWJjZA==", "YWJjZGU=", "YWJjZGVm", "YWJjZGVmZw=="),
        *("YQ", "YQ=a", "Y===", "====", "-_==", "YQ==\n", "YQ==YQ=="),
    ],
    datetime: [
        day + clock + zone
        for day in ("2024-02-29", "2100-02-29", "2000-02-29", "2023-04-31", "0000-01-01")
        for clock in ("T10:00:00", "t23:59:59.1234567", "T10:00:00,5", "T23:59:60", " 10:00:00")
        for zone in ("Z", "z", "", "-05:30", "+24:00", "Ztx")
    ]
    + ["9999-12-31T23:59:59.999999999Z", "9999-12-31T23:59:59.9999999", "0001-01-01T00:00:00Z"],
    date: ["2024-02-29", "2023-02-29", "0001-01-01", "0000-01-01", "9999-12-31", "2024-1-1"],
    time: ["12:00:00", "12:00:00Z", "23:59:59.9999999", "00:00:00.5-05:00", "24:00:00", "12:00"],
    timedelta: [
        *("P0D", "PT5M", "-P1DT0.5S", "PT1.5H", "P", "PT", "5m", "P1Y", "P99999999DT999999999H"),
        *("P999999999DT86399.999999S", "P999999999DT86400S", "-P999999999D", "-P999999999DT1S"),
    ],
    uuid.UUID: ["a" * 32, "A" * 32, str(uuid.UUID(int=7)), "aaaaaaaa-" + "a" * 24, "a" * 36],
    Decimal: ["1.50", "-0", ".5", "1e30", "1e9999999999", "1e" + "9" * 20, "-Infinity", "1,5", "."],
}
ODD = [None, True, False, [], [None], ["a"], {}, {"a": None}, {"a": [1, {"b": None}]}]
RAW = [*INTEGERS, *FLOATS, *(text for texts in TEXTS.values() for text in texts), *ODD]


class Tier(enum.Enum):
    FREE = "free"
    PAID = "paid"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2**53 + 1


class Labelled(ObjectMeta):
    visible: bool = True


@dataclass
class Generated:
    annotation: Any
    value: Callable[[], Any]  # Makes one that the type accepts.


class Generator:
    def __init__(self, random):
        self.random = random

    def struct(self, depth=2):
        fields = {f"field_{n}": self.any_type(depth) for n in range(self.random.randint(1, 2))}
        declared = []
        for name, one in fields.items():
            declaration, fields[name] = self.declare(one)
            declared.append((name, *declaration))
        options = {
            "omit_defaults": self.chance(0.2),
            "forbid_unknown_fields": self.chance(0.2),
            "rename": self.random.choice(["camel", "kebab"]),
        }
        cls = struct_with(*declared, **options)
        return Generated(cls, lambda: cls(**{name: make() for name, make in fields.items()}))

    def declare(self, one):
        """A field's type and default, and what makes its values."""
        annotation, roll = one.annotation, self.random.random()
        if roll < 0.3 or (annotation is Any and roll < 0.9):
            return (annotation | None, None), self.or_else(one, None)
        if roll < 0.4:
            return (annotation | UnsetType, UNSET), self.or_else(one, UNSET)
        if roll < 0.7:
            value = one.value()
            is_mutable = isinstance(value, list | dict | Struct | tuple)
            default = field(default_factory=lambda: value) if is_mutable else value
            return (annotation | None if self.chance(0.05) else annotation, default), one.value
        return (annotation,), one.value

    def any_type(self, depth):
        if depth == 0 or self.chance(0.55):
            return self.leaf()
        return self.random.choice([self.struct, self.list, self.list, self.dict])(depth - 1)

    def item(self, depth):
        one = self.any_type(depth)
        return (
            Generated(one.annotation | None, self.or_else(one, None)) if self.chance(0.4) else one
        )

    def list(self, depth):
        item, (limits, size) = self.item(depth), self.sizes()
        container, annotation = self.random.choice(
            [(list, list[item.annotation]), (tuple, tuple[item.annotation, ...])]
        )
        return Generated(
            Annotated[annotation, limits], lambda: container(item.value() for _ in range(size()))
        )

    def dict(self, depth):
        item = self.item(depth)
        keys = self.random.choice([str, str, Tier, Literal["a", "b"], self.text()])
        key = self.of(keys) or self.of(str)
        limits = Meta(max_length=self.random.choice([None, 2, 2]))
        return Generated(
            Annotated[dict[key.annotation, item.annotation], limits],
            lambda: {key.value(): item.value() for _ in range(self.random.randint(0, 2))},
        )

    def leaf(self):
        if self.chance(0.06):
            return self.random.choice([self.metadata, self.conditions])()
        while True:
            zone = Meta(tz=self.random.choice([None, True, False]))
            annotation = self.random.choice(
                [
                    *(self.integer(), self.integer(), self.float(), self.float()),
                    *(self.text(), self.text(), self.integer() | self.text(), int | float),
                    *(Annotated[bytes, self.sizes(7)[0]], bytes, bool, Any),
                    *(Annotated[Any, Meta(description="Anything.")], Tier, Level),
                    *(Literal["a", "b"], Literal[1, 5], Annotated[datetime, zone]),
                    *(Annotated[time, zone], date, timedelta, uuid.UUID, Decimal, int | timedelta),
                ]
            )
            if one := self.of(annotation):
                return one

    def integer(self):
        factor = self.random.choice([None, None, None, 2, 5])
        with contextlib.suppress(ValueError):  # msgspec has limits of its own.
            annotation = Annotated[int, Meta(**self.bounds(INTEGER_BOUNDS), multiple_of=factor)]
            msgspec.json.Decoder(annotation)
            return annotation
        return int

    def float(self):
        bounds = self.bounds(FLOAT_BOUNDS)
        factor = self.random.choice([0.5, 2.5, 2]) if self.chance(0.05) else None
        return Annotated[float, Meta(**bounds, multiple_of=factor)]

    def text(self):
        pattern = self.random.choice(PATTERNS) if self.chance(0.7) else None
        return Annotated[str, self.sizes()[0], Meta(pattern=pattern)]

    def metadata(self):
        def value():
            fields = {"labels": {"a": "b"}, "name": "a", "deletion_grace_period_seconds": 0}
            fields["visible"] = False
            return Labelled(**{name: one for name, one in fields.items() if self.chance(0.5)})

        return Generated(Labelled, value)

    def conditions(self):
        since = self.or_else(self.of(datetime), None)
        return Generated(
            list[Condition],
            lambda: [
                Condition(type=name, status="True", last_transition_time=since())
                for name in self.random.sample(["A", "B"], self.random.randint(0, 2))
            ],
        )

    def of(self, annotation):
        """None if the type accepts none of the raw values."""
        values = []
        for raw in RAW:
            with contextlib.suppress(msgspec.ValidationError, ArithmeticError):
                value = msgspec.convert(raw, annotation)
                if not beyond_kubernetes(value, annotation):
                    values.append(value)
        if annotation is Any or "Anything" in repr(annotation):
            values += ODD * 20
        return Generated(annotation, lambda: self.random.choice(values)) if values else None

    def bounds(self, numbers):
        low, high = sorted(self.random.sample(numbers, 2))
        both = {self.random.choice(["ge", "gt"]): low, self.random.choice(["le", "lt"]): high}
        return {name: bound for name, bound in both.items() if self.chance(0.6)}

    def sizes(self, limit=3):
        least, most = sorted(self.random.randint(0, limit) for _ in range(2))
        limits = {"min_length": least, "max_length": most}
        chosen = Meta(**{name: one for name, one in limits.items() if self.chance(0.4)})
        return chosen, lambda: self.random.randint(least, most)

    def or_else(self, one, other):
        return lambda: other if self.chance(0.3) else one.value()

    def chance(self, share):
        return self.random.random() < share

    def near_miss(self, raw):
        """A copy in which one part is missing, added or replaced, mostly by one of its own sort."""
        if isinstance(raw, dict) and raw and self.chance(0.93):
            name, roll = self.random.choice(list(raw)), self.random.random()
            if roll < 0.05:
                return {key: item for key, item in raw.items() if key != name}
            if roll < 0.15:
                return raw | {self.random.choice(TEXTS[str]): raw[name]}
            return raw | {name: self.near_miss(raw[name])}
        if isinstance(raw, list) and raw and self.chance(0.9):
            return [self.near_miss(raw[0]), *raw[self.random.randint(0, 1) :]]
        if isinstance(raw, str) and self.chance(0.85):
            return self.random.choice(TEXTS[sort_of(raw)])
        if isinstance(raw, int | float) and self.chance(0.85):
            near = [one for one in INTEGERS + FLOATS if abs(one - raw) <= 3]
            return self.random.choice(near if near and self.chance(0.5) else INTEGERS + FLOATS)
        return self.random.choice(ODD if self.chance(0.8) else RAW)


def sort_of(text):
    if text in TEXTS[str]:
        return str
    for type_ in (datetime, date, time, timedelta, uuid.UUID, Decimal, bytes):
        with contextlib.suppress(msgspec.ValidationError):
            msgspec.convert(text, type_)
            return type_
    return str


def beyond_kubernetes(value, annotation):
    """The values that docs/reference/schemas.md says no CRD stores as they are."""
    described = repr(annotation)
    if isinstance(value, datetime):
        return value.tzinfo is None and "tz=False" not in described
    if isinstance(value, str):
        return value.endswith("\n") and "$" in described
    if isinstance(value, float):  # Where the type does not say float, it comes back as an int.
        return abs(value) > 2**53 and not re.match(r"typing.Annotated\[float", described)
    if isinstance(value, Decimal):
        return abs(value.adjusted()) >= 10**17
    return isinstance(value, int) and not -(2**63) <= value < 2**63
