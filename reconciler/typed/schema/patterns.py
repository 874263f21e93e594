"""Python's regular expressions in RE2, which is what the server runs.

One difference is kept. Python's `$` also matches before a final newline, and RE2's does not.
Whoever writes `^[a-z]+$` does not want the server to admit `"a\\n"`.
"""

import re
import unicodedata
from dataclasses import dataclass

from reconciler.typed.schema.place import Place

_MAX_REPEATS = 1000  # RE2's limit, on the product of the counts that lie within one another.

# Lookarounds, backreferences and possessive repeats, once other escapes are out of the way.
_NOT_IN_GO = re.compile(r"\(\?(<?[=!]|P=|[>#(])|\\[1-9]|[*+?}]\+")
_ESCAPE = r"\\(?:x..|u.{4}|U.{8}|N\{[^}]*\}|[0-7]{1,3}|.)"
_TOKEN = re.compile(
    rf"{_ESCAPE}|\[\^?+\]?+(?:\\.|[^\]])*\]|\{{(?:[0-9]+|[0-9]*,[0-9]*)\}}"
    r"|\(\?P<[^>]*>|\(\?[-a-z]*[:)]|\(\??|.",
    re.DOTALL,
)
_IN_A_SET = re.compile(rf"{_ESCAPE}|\[", re.DOTALL)
# What Python's classes hold. RE2's hold only ASCII, and its \s lacks the vertical tab.
_UNICODE = {"d": r"\p{Nd}", "w": r"\p{L}\p{N}_", "s": r"\t-\r\x1c-\x1f\x85\p{Z}"}
_ASCII = {"d": r"\d", "w": r"\w", "s": r"\s\v"}
_ANY_CHARACTER = re.compile(r"\[\\(s\\S|S\\s|d\\D|D\\d|w\\W|W\\w)\]")


class _Impossible(Exception):
    """RE2 has no way to say it."""


@dataclass
class _Translation:
    classes: dict[str, str]
    inexact: str = ""  # A part that RE2 accepts, but applies to ASCII only.

    def of(self, pattern: str) -> str:
        parts = []
        repeats = [1]  # For each open group, the largest product of counts in it so far.
        latest = 1  # The same for the piece that a count would repeat.
        for token in _TOKEN.findall(pattern):
            if token[0] == "{" and len(token) > 1:
                least, comma, most = token[1:-1].partition(",")
                latest *= max(int(most or least or 1), 1)
                if latest > _MAX_REPEATS:
                    raise _Impossible(f"more than {_MAX_REPEATS} repeats")
                parts.append(f"{{{int(least or 0)}{comma}{most and int(most)}}}")
            else:
                latest = repeats.pop() if token == ")" else 1
                if token[0] == "(" and token[-1] != ")":
                    repeats.append(1)
                parts.append(self._token(token))
            repeats[-1] = max(repeats[-1], latest)
        return "".join(parts)

    def _token(self, token: str) -> str:
        if token.startswith("(?P<"):
            return token if token.isascii() else "("
        if token.startswith("(?"):
            flags = re.sub("[au]", "", token) if token[-1] == ")" else token
            if not re.fullmatch(r"\(\?[-ims]*[:)]", flags):
                raise _Impossible(token)
            return "" if flags == "(?)" else flags
        if token[0] == "[":
            if _ANY_CHARACTER.fullmatch(token):
                return token
            return "[" + _IN_A_SET.sub(lambda match: self._in_a_set(match[0]), token[1:])
        if token[0] != "\\":
            return token
        letter = token[1]
        if (members := self.classes.get(letter.lower())) is not None:
            return f"[{'^' * letter.isupper()}{members}]"
        if letter in "bB" and self.classes is _UNICODE:
            self.inexact = token
        return r"\z" if letter == "Z" else _character(token)

    def _in_a_set(self, token: str) -> str:
        if token == "[":
            return r"\["  # Else RE2 would read [:alpha:] as a class.
        letter = token[1]
        if letter in self.classes:
            return self.classes[letter]
        if letter == "D" and self.classes is _UNICODE:
            return r"\P{Nd}"
        if letter in "WS" and self.classes[letter.lower()] != token.lower():
            self.inexact = f"{token} in brackets"
        return r"\x08" if letter == "b" else _character(token)


def in_re2(pattern: str, place: Place) -> str:
    """Empty if the server cannot check it at all."""
    if _NOT_IN_GO.search(re.sub(r"\\[^1-9]|\[(\\.|[^]])+\]", "_", pattern)):
        raise place.refusal("the server's patterns are RE2", "Simplify the pattern")
    translation = _Translation(_ASCII if re.compile(pattern).flags & re.ASCII else _UNICODE)
    try:
        translated = translation.of(pattern)
    except _Impossible as error:
        cause = f"the server does not check the pattern, because RE2 does not allow {error}"
        place.warn(cause, "Simplify the pattern")
        return ""
    if translation.inexact:
        cause = f"on the server, the pattern's {translation.inexact} knows only some of Unicode"
        place.warn(cause, "Name the characters, as in [a-z0-9]")
    place.python_patterns[translated] = None if translation.inexact else pattern
    return translated


def may_not_match(text: str, translated: str, place: Place) -> bool:
    """Whether the server could refuse a text that matches the pattern in Python."""
    if translated not in place.python_patterns:
        return False
    pattern = place.python_patterns[translated]
    if pattern is None:
        return not (text.isascii() and text.isprintable())
    if not re.compile(pattern).flags & re.MULTILINE:
        pattern = "".join(r"\Z" if token == "$" else token for token in _TOKEN.findall(pattern))
    return not re.search(pattern, text)


def _character(escape: str) -> str:
    """An escape that stands for one character, in a spelling that RE2 knows."""
    letter = escape[1]
    if letter in "uU":
        code = int(escape[2:], 16)
    elif letter == "N":
        code = ord(unicodedata.lookup(escape[3:-1]))
    elif letter in "01234567":
        code = int(escape[1:], 8)
    else:
        return escape if letter.isascii() else letter
    return f"\\x{{{code:x}}}"
