"""What a YAML scalar means to kubectl, which follows neither YAML 1.1, as PyYAML does, nor 1.2."""

import math
import re
from array import array
from decimal import Decimal
from typing import TypeAlias

Scalar: TypeAlias = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in [
        (True, ["y", "yes", "true", "on"]),
        (False, ["n", "no", "false", "off"]),
        (None, ["", "~", "null"]),
    ]
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_WORDS |= {
    sign + word: float(f"{sign}inf") for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")
}
_WORDS |= dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan)

_INTEGERS = {
    10: re.compile(r"([-+]?)([1-9][0-9]{0,19})"),
    8: re.compile(r"([-+]?)(?:0[oO]|(?=0))([0-7]+)"),
    16: re.compile(r"([-+]?)0[xX]([0-9a-fA-F]+)"),
    2: re.compile(r"([-+]?)0[bB]([01]+)"),
}
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+\.?[0-9]*)([eE][-+]?[0-9]+)?")
_INT64 = range(-(2**63), 2**63)


def meaning(word: str) -> Scalar:
    """Of an unquoted scalar. Dates, and times such as `22:30`, are text."""
    if word in _WORDS:
        return _WORDS[word]
    if word[0] not in "+-.0123456789":
        return word
    # Underscores are ignored, but after a leading point only those between two digits.
    bare = re.sub(r"(?<=[0-9])_(?=[0-9])" if word[0] == "." else "_", "", word)
    signed_first = re.sub(r"^0b([-+])", r"\g<1>0b", bare)  # Go takes `0b-1` for `-0b1`.
    for base, pattern in _INTEGERS.items():
        if match := pattern.fullmatch(signed_first):
            number = int(match[1] + match[2], base)
            if number in _INT64 or (not match[1] and number < 2**64):
                return number
    return float(bare) if _FLOAT.fullmatch(bare) and math.isfinite(float(bare)) else word


def as_sent(number: int | float) -> int | float:
    """Go writes a whole float without its point, and holds an integer past 64 bits as a float."""
    if isinstance(number, int):
        return number if number in _INT64 else float(number)
    whole = int(Decimal(repr(number)))  # The shortest digits, where int() would give the exact.
    return whole if number.is_integer() and whole in _INT64 else number


def as_key(value: str | int | float) -> str:
    """JSON has only text for keys, so `on:` is the key "true", and `0x10:` the key "16"."""
    if isinstance(value, bool):
        return str(value).lower()
    return _float_key(value) if isinstance(value, float) else str(value)


def _float_key(number: float) -> str:
    """The fewest digits that tell it from its neighbours among 32-bit floats."""
    single = _in_32_bits(number)
    if not math.isfinite(single):
        return repr(single).replace("inf", ".inf").replace("nan", ".nan")
    spellings = (f"{single:.{places}e}" for places in range(9))
    shortest = next(text for text in spellings if _in_32_bits(float(text)) == single)
    return f"{Decimal(shortest):f}" if -4 <= Decimal(shortest).adjusted() < 6 else shortest


def _in_32_bits(number: float) -> float:
    return array("f", [number])[0]  # Infinite if it is too large.
