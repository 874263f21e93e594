"""Operators, as source text, that several test files run."""

# Records each run at its end. A widget whose spec names a gate waits there first.
RECORDER = """
    import time
    from probe import gate, record
    from reconciler import Operator

    app = Operator("test")

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        began, spec = time.monotonic(), obj["spec"]
        if "gate" in spec:
            gate(spec["gate"])
        time.sleep(spec.get("seconds", 0))
        record(key=ctx.key, name=obj["metadata"]["name"], size=spec.get("size"), began=began)
"""

# Records each run, and copies the widget's size to its status.
MIRROR = """
    @app.reconcile("widgets")
    def widgets(obj, ctx):
        record(name=obj["metadata"]["name"], size=obj["spec"]["size"], attempt=ctx.attempt)
        ctx.set_status({"size": obj["spec"]["size"]})
"""
