"""What the port does with clients that are not the API server, and with certificates in files."""

import contextlib
import json
import socket
import ssl
from datetime import UTC, datetime

import pytest
from support.objects import widget
from support.webhooks import admission, connect, port_of, post, probe

from reconciler.dispatcher.webhooks import authority, listener
from reconciler.dispatcher.webhooks.reviewers import MAX_WAITING
from reconciler.testing import eventually

HOOK = """
    @app.validate("widgets")
    def check(review, ctx):
        record(name=review.object["metadata"]["name"])
        review.warn("Two\\nlines")
        gate()
"""
PATH = "/validate/check"


@pytest.fixture
def clients():
    with contextlib.ExitStack() as stack:
        yield lambda client: stack.enter_context(contextlib.closing(client))


def test_what_is_no_review_is_refused_and_reaches_no_hook(lab):
    port = port_of(lab.run(HOOK, wait=False))
    nested = admission("<>").replace(b'"<>"', b"[" * 100_000 + b"]" * 100_000)
    bodies = [b"", b"\xff", b"[]", b'{"kind": "AdmissionReview"}', nested, admission(None)]
    bodies += [admission(7), admission(widget("a"), operation="STEAL")]
    assert [post(port, PATH, body)[0] for body in bodies] == [400] * len(bodies)
    assert post(port, PATH, b" " * (listener.MAX_ADMISSION_BYTES + 1))[0] == 413
    assert post(port, "/convert", admission(widget("a")))[0] == 404
    assert not lab.records()

    lab.gate().open()
    status, body = post(port, PATH, admission(widget("large", {"text": "x" * 7 * 2**20})))
    assert status == 200
    assert json.loads(body)["response"] == {"uid": "1", "allowed": True, "warnings": ["Two lines"]}


def test_idle_and_slow_clients_hold_no_worker_and_cost_no_lease(fleet, lab, kube, clients):
    lab.gate().open()
    leader = fleet.leader("a", "--threads=2", source=HOOK)
    port = port_of(leader)
    for _ in range(2 * listener.MAX_HANDSHAKES):
        clients(socket.create_connection(("127.0.0.1", port)))
    for _ in range(listener.MAX_CONNECTIONS + 20):
        slow = clients(connect(port))
        slow.putrequest("POST", PATH)
        slow.putheader("Content-Length", "1000")
        slow.endheaders(b"{")
    kube.create(widget("a"))
    assert lab.records(name="a") and "stands by" not in leader.log


def test_waiting_reviews_have_a_bound_and_go_with_their_callers(lab, clients):
    patient = HOOK.replace('"widgets"', '"widgets", timeout=30')  # A busy machine connects slowly.
    operator = lab.run(patient, "--threads=1", "--metrics-bind-address=127.0.0.1:0", wait=False)
    port = port_of(operator)

    def wait_until_in_flight(count):
        line = f'requests_in_flight{{webhook="{PATH}"}} {count}.0'
        eventually(lambda: line in probe(operator, "/metrics")[1])

    callers = [clients(connect(port)) for _ in range(1 + MAX_WAITING)]
    for number, caller in enumerate(callers):
        caller.request("POST", PATH, admission(widget(f"w{number}")))
    wait_until_in_flight(len(callers))
    assert post(port, PATH, admission(widget("one more")))[0] == 503
    for caller in callers:
        caller.close()
    wait_until_in_flight(0)
    lab.gate().open()
    assert post(port, PATH, admission(widget("last")))[0] == 200
    assert [one["name"] for one in lab.records()] == ["w0", "last"]


def test_certificate_files_are_followed_and_bad_ones_change_nothing(lab, kube, tmp_path):
    def write():
        files = authority.renewed({}, "127.0.0.1", b"", datetime.now(UTC))
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        return files["tls.crt"].decode()

    lab.gate().open()
    refused = lab.run(HOOK, f"--webhook-cert-dir={tmp_path}", wait=False)
    assert refused.wait() == 1 and "tls.crt cannot be read" in refused.log
    first = write()
    operator = lab.run(HOOK, f"--webhook-cert-dir={tmp_path}", wait=False)
    address = ("127.0.0.1", port_of(operator))
    (tmp_path / "tls.key").write_text("half written")
    operator.wait_for_log("are not a certificate and its key")
    assert ssl.get_server_certificate(address) == first
    kube.create(widget("a"))
    second = write()
    eventually(lambda: ssl.get_server_certificate(address) == second)
    assert lab.records(name="a") and "PRIVATE" not in operator.log
