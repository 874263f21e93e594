"""The operator under load. It watches ConfigMaps, so that a cluster needs no CRD for it."""

import os
from typing import Any

from harness.cpu import burn
from reconciler import Context, Operator
from reconciler.testing.run_records import recorded

CPU = float(os.environ["LOADTEST_CPU"])
WRITE = bool(os.environ["LOADTEST_WRITE"])

app = Operator("loadtest")


@app.reconcile("configmaps", labels=os.environ["LOADTEST_LABELS"], on=["data.revision"])
def load(obj: dict[str, Any], ctx: Context) -> None:
    revision = obj["data"]["revision"]
    with recorded(ctx.key, int(revision)):
        burn(CPU)
        if WRITE:
            ctx.patch(obj, {"data": {"reconciled": revision}})
