"""The errors that the real API server's refusals become."""

import base64

import pytest

from reconciler.errors import ApiError


@pytest.mark.parametrize(
    ("style", "patch"),
    [
        ("merge-patch+json", {"data": {"new": "sent-value!"}}),
        ("merge-patch+json", {"stringData": {"new": "sent-value", "port": 73519}}),
        ("merge-patch+json", {"stringData": {"new": "sent-value"}, "misspelled": 1}),
        ("strategic-merge-patch+json", {"stringData": {"new": "sent-value", "port": 73519}}),
        ("json-patch+json", [{"op": "add", "path": "/data/new", "value": "sent-value!"}]),
        ("apply-patch+yaml", {"apiVersion": "v1", "kind": "Secret", "stringData": {"a": 73519}}),
    ],
)
def test_a_rejected_patch_does_not_reveal_the_secret(kube, style, patch):
    stored = base64.b64encode(b"stored-value").decode()
    secret = {"metadata": {"name": "db"}, "data": {"old": stored}}
    kube.create({"apiVersion": "v1", "kind": "Secret", **secret})
    with pytest.raises(ApiError) as rejection:
        kube.request(
            "PATCH",
            f"/api/v1/namespaces/{kube.namespace}/secrets/db",
            patch,
            query={"fieldManager": "test", "fieldValidation": "Strict"},
            content_type=f"application/{style}",
        )
    shown = repr(rejection.value)
    assert "(hidden)" in shown or "no field misspelled" in shown
    assert not [
        value for value in (stored, "sent-value", "c2VudC12YWx1", "73519") if value in shown
    ]
