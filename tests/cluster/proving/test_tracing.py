"""Spans, as a collector on loopback gets them from the real exporter."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from support.objects import widget

from reconciler.testing import eventually

PASSWORD = "correct-horse-battery"
TRACED = """
    import base64
    from opentelemetry import trace

    tracer = trace.get_tracer("mine")

    @app.reconcile("widgets")
    {async_}def widgets(obj, ctx):
        ctx.log.info("Looking.")
        with tracer.start_as_current_span("mine") as span:
            secret = {await_}ctx.get("secrets", "login", live=True)
            password = base64.b64decode(secret["data"]["p"]).decode()
            span.set_attribute("url", f"db://me:{{password}}@host")
            if ctx.attempt == 1:
                raise ValueError(f"{{password}} is wrong")
        ctx.set_status({{"size": 1}})

    @app.validate("widgets", labels="judged")
    def judge(review, ctx):
        pass
"""


class Collector(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        self.bodies, self.answers = [], threading.Event()
        self.answers.set()
        super().__init__(("127.0.0.1", 0), Receiving)
        endpoint = f"http://127.0.0.1:{self.server_port}"
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_BSP_SCHEDULE_DELAY": "50"}

    def spans(self, name):
        requests = map(ExportTraceServiceRequest.FromString, list(self.bodies))
        scopes = (it for one in requests for each in one.resource_spans for it in each.scope_spans)
        return [span for scope in scopes for span in scope.spans if span.name == name]


class Receiving(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.answers.wait()
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def collector():
    with Collector() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.answers.set()
        server.shutdown()


def attributes(span):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in span.attributes}


@pytest.mark.parametrize("words", [("", ""), ("async ", "await ")])
def test_a_run_is_one_trace_and_holds_no_secret(lab, kube, collector, words):
    metadata, data = {"name": "login"}, {"p": PASSWORD}
    kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
    operator = lab.run(TRACED.format(async_=words[0], await_=words[1]), env=collector.env)
    operator.settle()
    kube.create(widget("w", {}) | {"metadata": {"name": "w", "labels": {"judged": "yes"}}})
    failed, passed = eventually(lambda: len(it := collector.spans("reconcile widgets")) == 2 and it)

    key, told = f"{kube.namespace}/w", attributes(failed)
    assert told.pop("reconciler.wait_seconds") >= 0
    assert told == {
        "reconciler.controller": "widgets",
        "reconciler.key": key,
        "reconciler.attempt": 1,
        "reconciler.trigger": f"added widgets.example.com {key}",
        "reconciler.outcome": "error",
    }
    assert failed.status.message == "ValueError: (hidden) is wrong"
    assert attributes(passed)["reconciler.trigger"] == "retried"
    mine, read = collector.spans("mine")[1], collector.spans("get secrets")[1]
    [write] = collector.spans("patch widgets.example.com/status")
    assert mine.parent_span_id == write.parent_span_id == passed.span_id
    assert read.parent_span_id == mine.span_id
    assert attributes(mine) == {"url": "db://me:(hidden)@host"}
    assert attributes(write)["http.response.status_code"] == 200
    operator.wait_for_log(f"trace_id={passed.trace_id.hex()}.* Looking")
    review = eventually(lambda: collector.spans("webhook judge"))[0]
    assert attributes(review)["reconciler.outcome"] == "admitted"
    assert not any(PASSWORD.encode() in body for body in collector.bodies)


def test_a_collector_that_never_answers_holds_up_no_run_and_no_stop(lab, kube, collector):
    source = """
        from opentelemetry import trace
        from reconciler import Requeue

        runs = []

        @app.reconcile("widgets")
        def widgets(obj, ctx):
            runs.append(None)
            if len(runs) < 3000:
                return Requeue(after=0)
            record()
    """
    collector.answers.clear()
    operator = lab.run(source, env=collector.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "3600"})
    kube.create(widget("w", {}))
    lab.wait_for_records(timeout=60)
    assert operator.stop() == 0
    assert len(collector.bodies) == 1  # The one request that hangs.
    assert operator.log.count("Queue full") == 1  # So its memory is bounded, and the log's too.


def test_without_an_endpoint_nothing_is_imported_and_without_the_extra_it_says_so(
    lab, kube, collector
):
    source = """
        import os, sys

        if "OTEL_BSP_SCHEDULE_DELAY" in os.environ:
            sys.modules["opentelemetry"] = None

        @app.reconcile("widgets")
        def widgets(obj, ctx):
            record(loaded=[it for it in sys.modules if sys.modules[it] and "opentelemetry" in it])
    """
    kube.create(widget("w", {}))
    lab.run(source)
    lab.run(source, env=collector.env).wait_for_log("no trace is sent.*Install the extra `tracing`")
    assert [one["loaded"] for one in lab.wait_for_records(2)] == [[], []]
