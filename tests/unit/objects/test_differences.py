"""Comparing two states of an object, and reading the server's URLs."""

import pytest

from reconciler.objects.differences import ABSENT, differences, spelled
from reconciler.objects.urls import Locator, locator_of


def test_items_are_paired_by_name_and_a_new_order_shows():
    before = {"env": [{"name": "a", "value": "1"}, {"name": "b"}], "data": {"x.y": ""}, "n": 1}
    after = {"env": [{"name": "b"}, {"name": "a", "value": "2"}], "data": {}, "n": [1]}
    assert [(spelled(it.place), it.before, it.after) for it in differences(before, after)] == [
        ("env[name=a].value", "1", "2"),
        ("env", ["a", "b"], ["b", "a"]),
        ('data["x.y"]', "", ABSENT),
        ("n", 1, [1]),
    ]


@pytest.mark.parametrize(
    ("path", "parts"),
    [
        ("/api/v1/namespaces/a", ("", "v1", "namespaces", "", "a")),
        ("/api/v1/namespaces/a/finalize", ("", "v1", "namespaces", "", "a", "finalize")),
        ("/api/v1/namespaces/a/pods/b/proxy/c", ("", "v1", "pods", "a", "b", "proxy/c")),
        ("/apis/x.io/v2/roles/system%3Ab", ("x.io", "v2", "roles", "", "system:b")),
    ],
)
def test_a_url_names_its_object(path, parts):
    assert locator_of(f"https://host/prefix{path}?watch=1") == Locator(*parts)
    assert Locator(*parts).path == path
