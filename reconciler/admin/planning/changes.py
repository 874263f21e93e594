"""What a plan has found. Nothing in it holds a Secret's value."""

from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

import msgspec
from msgspec import UNSET

from reconciler.admin.planning.dry_run import DryRun, Planned
from reconciler.kube.redact import HIDDEN, SecretValues
from reconciler.objects.differences import (
    ABSENT,
    Place,
    differences,
    is_secret_value,
    spelled,
    without_bookkeeping,
)
from reconciler.objects.resource import object_key
from reconciler.objects.urls import Locator
from reconciler.run.operations.managed_fields import depth_owned

Action = Literal["create", "change", "replace", "delete", "call"]
Ending = Literal["done", "waits", "paused", "failed"]

SHORTEST_STRANGER = 8  # Some Secret nearby is sure to hold "true" or "admin".

_ALLOCATED = [("spec", "clusterIP"), ("spec", "clusterIPs")]  # A dry run gets a placeholder.
_IDENTITY = [("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")]


class FieldChange(msgspec.Struct):
    path: str
    before: Any = UNSET
    after: Any = UNSET


class ObjectChange(msgspec.Struct):
    action: Action
    resource: str  # With its subresource, if it has one.
    key: str
    fields: list[FieldChange] = []
    untried: bool = False


class KeyPlan(msgspec.Struct):
    controller: str
    key: str
    outcome: Ending
    message: str
    changes: list[ObjectChange]


class Plan(msgspec.Struct):
    keys: list[KeyPlan] = []
    left_out: dict[str, str] = {}  # For each controller, why.
    notes: list[str] = []


def changes_in(dry_run: DryRun, secrets: SecretValues) -> list[ObjectChange]:
    changes = (_change(at, planned, secrets) for at, planned in list(dry_run.objects.items()))
    return [*filter(None, changes), *(ObjectChange("call", *_named(at)) for at in dry_run.calls)]


def _named(at: Locator) -> tuple[str, str]:
    return f"{at.resource}/{at.subresource}".rstrip("/"), object_key(at.namespace, at.name)


def _change(at: Locator, planned: Planned, secrets: SecretValues) -> ObjectChange | None:
    stored, result = planned.stored, planned.result
    was_deleting, is_deleting = (
        it and "deletionTimestamp" in it["metadata"] for it in (stored, result)
    )
    if result is None or (is_deleting and not was_deleting):
        return ObjectChange("delete", *_named(at)) if stored and not was_deleting else None
    action: Action = "replace" if planned.is_replaced else "change" if stored else "create"
    fields = list(_fields(planned, secrets))
    if action == "change" and not fields:
        return None
    return ObjectChange(action, *_named(at), fields, planned.is_untried)


def _fields(planned: Planned, secrets: SecretValues) -> Iterator[FieldChange]:
    assert planned.result is not None
    before, after = (without_bookkeeping(it or {}) for it in (planned.stored, planned.result))
    kind = after.get("kind") or before.get("kind", "")
    for place, old, new in differences(before, after):
        # A successor lacks the defaults only because the server could not try it.
        is_default = planned.is_replaced and new is ABSENT and not _was_written(planned, place)
        if kind == "Service" and planned.given and place[:2] in _ALLOCATED:
            is_default = "clusterIP" not in planned.given.get("spec", {})
        is_blank = not planned.stored and (place[0] == "status" or new in ({}, None))
        if not (place in _IDENTITY or is_default or is_blank):
            is_secret = is_secret_value(kind, place)
            shown = (_shown(value, is_secret, secrets) for value in (old, new))
            yield FieldChange(secrets.masked(spelled(place)), *shown)


def _was_written(planned: Planned, place: Place) -> bool:
    stored = planned.stored or {}
    records = stored["metadata"].get("managedFields") or ()
    owners = (it.get("fieldsV1") or {} for it in records if not it.get("subresource"))
    return any(depth_owned(fields, stored, place) == len(place) for fields in owners)


def hide_in_old_values(plan: Plan, secrets: SecretValues) -> None:
    """An earlier version may have copied a Secret that this one no longer reads."""

    @cache
    def hide(text: str) -> str:
        return secrets.masked(text, shortest=SHORTEST_STRANGER)

    for change in (one for key in plan.keys for one in key.changes):
        for field in change.fields:
            if isinstance(field.before, str):
                field.before = hide(field.before)


def _shown(value: Any, is_secret: bool, secrets: SecretValues) -> Any:
    if value is ABSENT:
        return UNSET
    if is_secret:
        return HIDDEN
    if isinstance(value, str):
        return secrets.masked(value)
    text = msgspec.json.encode(value).decode()
    return value if secrets.masked(text) == text else HIDDEN
