"""A kubeconfig from a Secret is not trusted, and no refusal quotes it."""

import base64
import copy

import pytest
import yaml

from reconciler.errors import SetupError
from reconciler.kube.auth.member_kubeconfig import access_in, access_in_secret

TOKEN = "hunter-two"
CONFIG = {
    "apiVersion": "v1",
    "kind": "Config",
    "preferences": {},
    "current-context": "east-admin@east",
    "contexts": [{"name": "east-admin@east", "context": {"cluster": "east", "user": "admin"}}],
    "clusters": [{"name": "east", "cluster": {"server": "https://127.0.0.1:6443"}}],
    "users": [{"name": "admin", "user": {"token": TOKEN}}],
}


def text_of(cluster=None, user=None):
    config = copy.deepcopy(CONFIG)
    config["clusters"][0]["cluster"] |= cluster or {}
    config["users"][0]["user"] |= user or {}
    return yaml.safe_dump(config)


@pytest.mark.parametrize("key", ["kubeconfig", "value"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_is_read_as_editors_save_it_under_either_key(key, encoding):
    content = text_of().replace("\n", "\r\n").encode(encoding)
    access = access_in_secret({"data": {key: base64.b64encode(content).decode()}})
    assert (access.server, access.authorization) == ("https://127.0.0.1:6443", f"Bearer {TOKEN}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (text_of(user={"exec": {"command": TOKEN, "apiVersion": "v1"}}), "an exec plugin"),
        (text_of(user={"auth-provider": {"name": TOKEN}}), "an auth provider"),
        (text_of(user={"as": TOKEN}), "impersonation"),
        (text_of(user={"tokenFile": f"/{TOKEN}"}), "names a file"),
        (text_of(user={"client-key": f"/{TOKEN}"}), "names a file"),
        (text_of(user={"token": f"{TOKEN}\nHost: other"}), "line break"),
        (text_of(user={"token": ""}), "no credentials"),
        (
            text_of(user={"client-certificate-data": "YQ==", "client-key-data": "YQ=="}),
            "cannot be loaded",
        ),
        (text_of({"certificate-authority": f"/{TOKEN}"}), "names a file"),
        (text_of({"certificate-authority-data": "YQ=="}), "cannot be loaded"),
        (text_of({"proxy-url": f"http://{TOKEN}"}), "a proxy"),
        (text_of({"insecure-skip-tls-verify": True}), "insecure"),
        (text_of({"server": f"http://{TOKEN}"}), "no https"),
        (text_of({"server": f"https://me:{TOKEN}@127.0.0.1"}), "no https"),
        (text_of({"server": "https://127.0.0.1:99999"}), "not valid"),
        (text_of({"server": [TOKEN]}), "malformed"),
        (text_of() + "#" * 70_000, "64 KiB"),
        (text_of() + "a: &a [1]\nb: *a\n", "aliases"),
        (text_of() + "a: " + "[" * 5000, "nested"),
        (base64.b64encode(text_of().encode()).decode(), "base64 twice"),
        ('a: "\\UFFFFFFFF"', "Its kubeconfig"),
        (f"token: {TOKEN}", "lacks the context"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_refusal_names_its_cause_and_quotes_nothing(text, cause):
    with pytest.raises(SetupError, match=cause) as refusal:
        access_in(text.encode())
    assert TOKEN not in str(refusal.value)
