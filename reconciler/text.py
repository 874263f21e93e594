"""Putting facts into words for a log or a terminal, where text from objects must stay text."""

import re
from collections.abc import Sequence

# Controls, line and paragraph separators, and the overrides that reorder what is displayed.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def watched(what: str, namespace: str | None, labels: str, fields: str) -> str:
    selectors = ",".join(filter(None, (labels, fields)))
    where = f" in {namespace}" if namespace else ""
    return f"{what}{where} with {selectors}" if selectors else f"{what}{where}"


def span(seconds: float) -> str:
    """A duration as the command line writes it, rounded to what a reader cares about."""
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.{1 if seconds < 0.00995 else 0}f}ms"
    if seconds < 59.5:
        return f"{seconds:.{1 if seconds < 9.95 else 0}f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest}s"
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes}m" if hours < 48 else f"{hours // 24}d{hours % 24}h"
