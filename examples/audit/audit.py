"""Print a line of JSON for every change of a Grant, with its state before and after.

    reconciler run examples/audit/audit.py --local --apply examples/audit/manifests

In another terminal, with the kubectl that this prints:

    kubectl patch grant deploy-bot --type=merge -p '{"spec":{"role":"admin"}}'
    kubectl delete grant deploy-bot

Changes made while the operator is down are not seen: a start reports what exists as FOUND.
"""

import json
import sys
from typing import Any

from reconciler import Context, Event, Operator

app = Operator("audit")


# `reconcile` would merge quick edits into one run, and would not run for a deletion.
@app.events("grants.example.org")
def audit(event: Event[dict[str, Any]], ctx: Context) -> None:
    spec = event.object["spec"]
    if event.type == "DELETED":
        before, after = spec, None
    else:
        before, after = event.old["spec"] if event.old else None, spec
    if before != after:
        action = "FOUND" if event.initial else event.type
        line = json.dumps({"grant": ctx.key, "action": action, "before": before, "after": after})
        # In one write, so that the lines of parallel runs do not mix.
        sys.stdout.write(line + "\n")
        sys.stdout.flush()
