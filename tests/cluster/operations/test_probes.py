"""/healthz and /readyz, and the listener behind them."""

import contextlib
import socket

from support.objects import widget

from cluster.operations.oncall import SOURCE
from reconciler.dispatcher.observe.endpoints import MAX_CONNECTIONS
from reconciler.testing import eventually


def test_ready_follows_the_sync_an_outage_and_the_stop_while_alive_stays(observe, proxy, lab, kube):
    held = proxy.on("list", "widgets").hold()
    observed = observe(kubeconfig=proxy.kubeconfig, wait=False)
    held.wait_for_hits(1)
    status, text = observed.get("/readyz")
    assert status == 503
    assert "[-]controllers failed: the caches of widgets have not synced" in text
    assert observed.get("/healthz") == (200, "ok")
    assert "first list" in observed.explain_when("not synced", f"{kube.namespace}/a")

    held.release()
    eventually(lambda: observed.get("/readyz") == (200, "ok"))
    assert "[+]workers ok\n[+]controllers ok\n[+]watches ok" in observed.get("/readyz?verbose")[1]

    watch, outage = proxy.watch("widgets"), proxy.on(None, "").cut()
    watch.cut()
    eventually(lambda: observed.get("/readyz")[0] == 503)
    status, text = observed.get("/healthz?verbose")
    assert status == 200
    assert "[!]watches degraded: widgets.example.com" in text
    assert observed.total("reconciler_watches", state="failing") == 1

    outage.release()
    eventually(lambda: observed.get("/readyz")[0] == 200)
    kube.create(widget("a", {"gate": "gate"}))
    lab.gate().wait_for_arrivals()
    observed.operator.send_signal(15)
    eventually(lambda: "[-]shutdown failed" in observed.get("/readyz")[1])
    assert observed.get("/healthz") == (200, "ok")
    lab.gate().open()
    assert observed.operator.wait() == 0


def test_not_ready_names_a_silent_server_and_then_unlisted_namespaces(observe, proxy):
    outage, held = proxy.on(None, "").cut(), proxy.on("list", "namespaces").hold()
    flags = ["--namespace-selector=team=a", "--cache-sync-timeout=10ms"]
    observed = observe(*flags, kubeconfig=proxy.kubeconfig, wait=False)
    eventually(lambda: "[-]controllers failed: No answer from" in observed.get("/readyz")[1])
    outage.release()
    observed.operator.wait_for_log("Controller widgets started")
    assert "[-]controllers failed: the namespaces to watch" in observed.get("/readyz")[1]
    held.release()
    eventually(lambda: observed.get("/readyz") == (200, "ok"))


def test_probes_answer_while_a_handler_holds_the_gil_and_clients_misbehave(observe, lab, kube):
    source = (
        SOURCE
        + """
        import ctypes
        ctypes.PyDLL(None).sleep(600)  # PyDLL keeps the GIL.
    """
    )
    observed = observe(source=source)
    kube.create(widget("a", {}))
    lab.wait_for_records(1)
    host, port = observed.address.split(":")
    with contextlib.ExitStack() as clients:
        slow = []
        for _ in range(MAX_CONNECTIONS + 10):
            slow.append(clients.enter_context(socket.create_connection((host, int(port)), 30)))
            slow[-1].sendall(b"GET /healthz HT")
        for junk in (
            b"\x16\x03\x01\x00\xff\r\n\r\n",
            b"GET /" + b"a" * 20000 + b" HTTP/1.1\r\n\r\n",
        ):
            with socket.create_connection((host, int(port)), 30) as client:
                client.sendall(junk)
                assert b" 400 " in client.recv(100)
        assert observed.get("/healthz") == observed.get("/readyz") == (200, "ok")
        with contextlib.suppress(ConnectionResetError):
            assert slow[0].recv(1) == b""
    assert observed.get("/elsewhere")[0] == 404
    assert observed.total("controller_runtime_active_workers") == 1
    assert "Traceback" not in observed.operator.log


def test_a_port_in_use_is_one_message(lab):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        operator = lab.run(SOURCE, "--metrics-bind-address", address, wait=False)
        assert operator.wait() == 1
    assert operator.log == (
        f"Error: Cannot listen on {address}: Address already in use. "
        "Give --metrics-bind-address a free port on an address of this machine.\n"
    )
