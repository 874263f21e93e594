"""What is said of a run holds no Secret's value, and an object shows only text meant for it."""

import base64

from support.command import run_command
from support.objects import widget

from reconciler.testing import eventually

PASSWORD = "pa'ss\\wörd/42"
SOURCE = """
    import base64, logging, subprocess
    from concurrent.futures import ThreadPoolExecutor
    from urllib.parse import quote
    from reconciler import Permanent, Temporary

    @app.reconcile("widgets", ready="Ready", backoff=(1000, 1000))
    def widgets(obj, ctx):
        how = obj["metadata"]["name"]
        if how == "environment":
            raise ConnectionError("postgres://admin:from-the-environment@db")
        if how == "official":
            from kubernetes.client import CoreV1Api
            namespace = obj["metadata"]["namespace"]
            stored = CoreV1Api(ctx.api_client).read_namespaced_secret("login", namespace).data
        elif how == "listed":
            stored = ctx.list("secrets")[0]["data"]
        elif how == "written":
            secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "made"}}
            ctx.apply(secret | {"stringData": {"it": "made" + "-in-this-run"}})
            raise Permanent("Refused: made" + "-in-this-run")
        else:
            stored = ctx.get("secrets", "login")["data"]
        password = base64.b64decode(stored["password"]).decode()
        if how == "subprocess":
            subprocess.run(["false", password], check=True)
        with ThreadPoolExecutor() as thread:
            thread.submit(logging.warning, "Trying %s", password.encode())
        ctx.log.info("Basic %s", base64.b64encode(f"user:{password}".encode()).decode())
        ctx.event("Trying", f"db://{quote(password, safe='')}")
        raise Temporary(f"Refused: {password} {stored}")
"""
MESSAGES = {
    "subprocess": "CalledProcessError. The operator's log has the details.",
    "environment": "ConnectionError. The operator's log has the details.",
    "written": "Refused: (hidden)",
    **dict.fromkeys(("read", "listed", "official"), "Refused: (hidden) {'password': '(hidden)'}"),
}


def test_no_status_event_log_or_explanation_has_a_value(lab, kube, tmp_path):
    login = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}
    kube.create(login | {"stringData": {"password": PASSWORD}})
    control = f"--control={tmp_path / 's'}"
    operator = lab.run(SOURCE, control)
    for name in MESSAGES:
        kube.create(widget(name))

    def messages():
        found = kube.list("widgets")
        return {it["metadata"]["name"]: it["status"]["conditions"][0]["message"] for it in found}

    eventually(lambda: messages() == MESSAGES)
    eventually(lambda: len(kube.list("events")) == 9)
    explained = run_command(
        "explain", "widgets", f"{kube.namespace}/subprocess", control, cwd=tmp_path
    )
    assert "['false', " in explained.stdout and "from-the-environment" in operator.log
    assert base64.b64encode(f"user:{PASSWORD}".encode()).decode()[10:-4] not in operator.log
    public = str(kube.list("widgets")) + str(kube.list("events"))
    assert "from-the-environment" not in public
    for part in (
        "rd/42",
        "rd%2F42",
        "made-in-this-run",
        base64.b64encode(PASSWORD.encode()).decode(),
    ):
        assert part not in public + operator.log + explained.stdout
