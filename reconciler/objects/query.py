"""What a list asks for, judged alike on cached, written and live objects."""

from reconciler.objects.entry import Entry
from reconciler.objects.paths import controller_of, labels_of, path
from reconciler.objects.selectors import labels_match


def matches(entry: Entry, labels: str, where: list[tuple[str, bytes]], owner: str) -> bool:
    if labels and not labels_match(labels, labels_of(entry.raw)):
        return False
    if owner and (controller_of(entry.raw) or {}).get("uid") != owner:
        return False
    return all(term in path(text).terms(entry.raw) for text, term in where)
