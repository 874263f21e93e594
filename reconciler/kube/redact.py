"""Keeps a Secret's values out of the server's error messages, which end up in logs."""

import base64
import contextlib
import json
import re
from collections.abc import Iterator

from reconciler.kube.apply_body import as_json

HIDDEN = "(hidden)"
_SHORT_VALUE = 6  # A shorter value is hidden only as a whole word, or no message would survive.

_SECRET_PATH = re.compile(r"/api/v1/(namespaces/[^/]+/)?secrets(/|$)")
_QUOTATION = re.compile(r'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
# Go prints a structure as {...} or map[...], with nothing escaped: only its last bracket is sure.
_STRUCTURE = re.compile(r"(?:\{|map\[|\[\]byte)(?:.*[}\]]|.*)", re.DOTALL)
_DECODER_EXCERPT = re.compile(r"error found in #\d+ byte of.*", re.DOTALL)


def without_secret_values(message: str, path: str, body: bytes | None) -> str:
    """A rejected patch quotes the whole patched object, so values we never sent appear too."""
    if not _SECRET_PATH.match(path):
        return message
    message = _QUOTATION.sub(_hide_quoted_structure, message)
    message = _DECODER_EXCERPT.sub(HIDDEN, _STRUCTURE.sub(HIDDEN, message))
    spellings = {spelling for value in _sent_values(body) for spelling in _spellings(value)}
    for spelling in sorted(filter(None, spellings), key=len, reverse=True):
        if len(spelling) >= _SHORT_VALUE:
            message = message.replace(spelling, HIDDEN)
        else:
            message = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", HIDDEN, message)
    return message


def _hide_quoted_structure(quotation: re.Match[str]) -> str:
    return HIDDEN if _STRUCTURE.search(quotation[0]) else quotation[0]


def _sent_values(body: bytes | None) -> list[str]:
    try:
        match json.loads(as_json(body or b"null")):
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
    """An admission webhook may quote a value plain, escaped or in base64, however it was sent."""
    plain = [value]
    with contextlib.suppress(ValueError):
        plain.append(base64.b64decode(value, validate=True).decode())
    for text in plain:
        yield text
        yield json.dumps(text, ensure_ascii=False)[1:-1]
    yield base64.b64encode(value.encode(errors="replace")).decode()
