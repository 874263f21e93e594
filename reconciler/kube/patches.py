"""Merge patches and JSON patches, and the rule that a null field is an absent one."""

from typing import Any

from reconciler.objects.values import Object

MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"

Patch = Object | list[Object]  # A dict is a merge patch, and a list a JSON patch.


def without_nulls(value: Any, spared: tuple[str, ...] = ()) -> Any:
    """A copy without the fields that are null, except inside a field whose name is `spared`."""
    if isinstance(value, dict):
        return {
            name: item if name in spared else without_nulls(item, spared)
            for name, item in value.items()
            if item is not None
        }
    # A null item stays: a NetworkPolicy whose list of peers became empty would admit everyone.
    return [without_nulls(item, spared) for item in value] if isinstance(value, list) else value
