"""Whose a registration is, and which writes are only releases."""

import base64

import pytest

from reconciler.declared import OperatorSpec
from reconciler.dispatcher.webhooks.client_configs import is_ours
from reconciler.registration.configurations import Registration
from reconciler.registration.exemptions import only_releases


def bundle(*authorities):
    pems = (f"-----BEGIN CERTIFICATE-----\n{it}\n-----END CERTIFICATE-----\n" for it in authorities)
    return base64.b64encode("".join(pems).encode()).decode()


@pytest.mark.parametrize(
    ("way", "by_service", "by_url"),
    [
        ({"service": {"namespace": "home", "name": "test-webhooks"}}, True, False),
        ({"service": {"namespace": "prod", "name": "test-webhooks"}}, False, False),
        ({"url": "https://dev.example.com:1/convert"}, False, True),
        ({"url": "https://127.0.0.1:1/convert"}, False, True),
        ({"url": "https://old.example.com/convert", "caBundle": bundle("b", "a")}, False, True),
        ({"url": "https://prod.example.com/convert", "caBundle": bundle("b")}, False, False),
    ],
)
def test_a_way_is_ours_by_its_service_its_host_or_its_authority(way, by_service, by_url):
    for url, expected in ((None, by_service), ("https://dev.example.com:2", by_url)):
        ours = Registration(OperatorSpec(name="test"), "home", url, bundle("a"))
        assert is_ours(way, ours) == expected


@pytest.mark.parametrize(
    ("metadata", "rest", "expected"),
    [
        ({}, {}, False),
        ({"finalizers": []}, {}, True),
        ({"ownerReferences": None, "resourceVersion": "2"}, {}, True),
        ({"finalizers": ["theirs", "ours"]}, {}, True),
        ({"finalizers": ["other"]}, {}, False),
        ({"ownerReferences": [{"uid": "2"}]}, {}, False),
        ({"finalizers": [], "labels": {"a": "b"}}, {}, False),
        ({"finalizers": []}, {"spec": 2}, False),
    ],
)
def test_a_release_changes_nothing_else(metadata, rest, expected):
    old = {"metadata": {"finalizers": ["theirs"], "ownerReferences": [{"uid": "1"}]}, "spec": 1}
    new = old | rest | {"metadata": old["metadata"] | metadata}
    assert only_releases(new, old, ["ours"]) == expected
