"""Keeps the values of Secrets out of text that ends up in logs, Events and conditions."""

import base64
import contextlib
import json
import re
import shlex
import threading
from collections.abc import Iterable, Iterator
from typing import ClassVar
from urllib.parse import quote, quote_plus
from weakref import WeakSet

from reconciler.kube.apply_body import as_json

HIDDEN = "(hidden)"
_SHORT_VALUE = 6  # A shorter value is hidden only as a whole word, or no message would survive.
_NO_SECRET = 2  # A run's Secret may hold a "1" or a "no", which cannot be what it protects.
_LONG_LINE = 16  # A line of a key or of a file may be quoted alone.
_MOST_UNREAD = 256
_MOST_SPELLINGS = 100_000  # A daemon may read new values for ever.

_SECRET = re.compile(rb'\{"(?:apiVersion":"v1","kind":"Secret"|kind":"Secret(?:List)?")')
_SECRET_PATH = re.compile(r"/api/v1/(namespaces/[^/]+/)?secrets(/|$)")
_QUOTATION = re.compile(r'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
# Go prints a structure as {...} or map[...], with nothing escaped: only its last bracket is sure.
_STRUCTURE = re.compile(r"(?:\{|map\[|\[\]byte)(?:.*[}\]]|.*)", re.DOTALL)
_DECODER_EXCERPT = re.compile(r"error found in #\d+ byte of.*", re.DOTALL)


class SecretValues:
    """Those that one run has met. They are decoded only if there is something to say of it."""

    _lock = threading.Lock()  # One for all, since few runs ever wait for it.
    in_use: ClassVar["WeakSet[SecretValues]"] = WeakSet()

    @classmethod
    def of_all_runs(cls) -> "list[SecretValues]":
        with cls._lock:
            return list(cls.in_use)

    def __init__(self) -> None:
        self._unread: list[bytes] = []
        self._spellings: dict[str, None] = {}  # The latest come last.

    @property
    def has_any(self) -> bool:
        return bool(self._unread or self._spellings)

    def note(self, body: bytes) -> None:
        """`body` is a Secret, a list of them or a patch of one."""
        if not (self._unread or self._spellings):
            with self._lock:
                self.in_use.add(self)
        self._unread.append(body)
        if len(self._unread) > _MOST_UNREAD:
            self._read()

    def take_from(self, other: "SecretValues") -> None:
        self._spellings |= other._spellings
        self._unread += other._unread

    def note_if_secret(self, body: bytes) -> None:
        """`body` is any object or list, as the cache or the server spells it."""
        if _SECRET.match(body):
            self.note(body)

    def masked(self, text: str, shortest: int = _NO_SECRET + 1) -> str:
        if not (text and (self._unread or self._spellings)):
            return text
        self._read()
        return _without(text, [one for one in list(self._spellings) if len(one) >= shortest])

    def _read(self) -> None:
        with self._lock:
            bodies = dict.fromkeys(self._unread.pop(0) for _ in range(len(self._unread)))
            for spelling in (one for body in bodies for one in _spellings_in(body)):
                self._spellings.pop(spelling, None)
                self._spellings[spelling] = None
            if len(self._spellings) > 2 * _MOST_SPELLINGS:
                self._spellings = dict.fromkeys(list(self._spellings)[-_MOST_SPELLINGS:])


def is_about_secrets(path: str) -> bool:
    return bool(_SECRET_PATH.match(path))


def without_secret_values(message: str, path: str, body: bytes | None) -> str:
    """A rejected patch quotes the whole patched object, so values we never sent appear too."""
    if not is_about_secrets(path):
        return message
    message = _QUOTATION.sub(_hide_quoted_structure, message)
    message = _DECODER_EXCERPT.sub(HIDDEN, _STRUCTURE.sub(HIDDEN, message))
    return _without(message, _spellings_in(body))


def _without(text: str, spellings: Iterable[str]) -> str:
    for spelling in sorted({one for one in spellings if one and one in text}, key=len)[::-1]:
        if len(spelling) >= _SHORT_VALUE:
            text = text.replace(spelling, HIDDEN)
        else:
            text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", HIDDEN, text)
    return text


def _hide_quoted_structure(quotation: re.Match[str]) -> str:
    return HIDDEN if _STRUCTURE.search(quotation[0]) else quotation[0]


def _spellings_in(body: bytes | None) -> Iterator[str]:
    return (spelling for value in _values_in(body) for spelling in _spellings(value))


def _values_in(body: bytes | None) -> list[str]:
    try:
        match json.loads(as_json(body or b"null")):
            case {"items": list(secrets)}:
                return list(_leaves([one.get("data") for one in secrets if type(one) is dict]))
            case dict(secret):
                return list(_leaves([secret.get("data"), secret.get("stringData")]))
            case list(patch):
                return list(_leaves([step.get("value") for step in patch if type(step) is dict]))
    except (ValueError, RecursionError):
        pass  # The server could not read it either, so it has no single value to quote.
    return []


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _leaves(child)
    elif value is not None:
        yield str(value)


def _spellings(value: str) -> Iterator[str]:
    """A message may quote a value plain, escaped or in base64, however it was stored."""
    plain = {value}
    with contextlib.suppress(ValueError):
        decoded = base64.b64decode(value, validate=True)
        yield repr(decoded)[2:-1]
        plain.add(decoded.decode())
    plain |= {text.strip() for text in plain}
    lines = (line.strip() for text in plain for line in text.splitlines())
    yield from [line for line in lines if len(line) >= _LONG_LINE]
    for text in plain:
        encoded = text.encode(errors="replace")
        yield from (text, repr(text)[1:-1], json.dumps(text)[1:-1], shlex.quote(text).strip("'"))
        yield json.dumps(text, ensure_ascii=False)[1:-1]
        yield from (quote(encoded), quote(encoded, safe=""), quote_plus(encoded))
        yield base64.b64encode(encoded).decode()
        for offset in range(3) if len(encoded) >= _SHORT_VALUE else ():
            # Inside a longer text, as in a Basic header. The ends depend on its neighbours.
            shifted = base64.b64encode(bytes(offset) + encoded).decode()
            yield shifted[(0, 2, 3)[offset] : (offset + len(encoded)) * 4 // 3]
