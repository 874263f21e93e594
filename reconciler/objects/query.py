"""What a list asks for, judged alike on cached, written and live objects."""

from collections.abc import Sequence

from reconciler.objects.entry import Entry
from reconciler.objects.paths import path
from reconciler.objects.selectors import labels_match


def matches(entry: Entry, labels: str, where: Sequence[tuple[str, bytes]], owner: str) -> bool:
    if labels and not labels_match(labels, entry.labels()):
        return False
    if owner and (entry.controller() or {}).get("uid") != owner:
        return False
    return all(term in entry.terms(path(text)) for text, term in where)
