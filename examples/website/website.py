"""Serve each Website from a ConfigMap, a Deployment and a Service that it owns.

    reconciler run examples/website/website.py --local --apply examples/website/manifests

In another terminal, with the kubectl that this prints:

    kubectl delete service hello
    kubectl get websites,configmaps,deployments,services

The Service is back. A local control plane runs no Pods, so it only pretends that they get ready.
"""

from typing import Any

from reconciler import Context, Operator

app = Operator("website")


@app.reconcile(
    "websites.example.org", on="generation", owns=["configmaps", "deployments.apps", "services"]
)
def website(site: dict[str, Any], ctx: Context) -> None:
    name, spec = site["metadata"]["name"], site["spec"]
    ctx.apply(content(name, spec["html"]))
    ctx.apply(service(name))
    server = ctx.apply(deployment(name, spec["replicas"]))

    # No polling: a change of the Deployment's status runs this again.
    ready, wanted = server.get("status", {}).get("readyReplicas", 0), spec["replicas"]
    reason = "Serving" if ready >= wanted else "Starting"
    ctx.set_status({"readyReplicas": ready})
    ctx.set_condition("Ready", ready >= wanted, reason, f"{ready} of {wanted} replicas are ready")
    ctx.log.info("%d of %d replicas are ready", ready, wanted)


def content(name: str, html: str) -> dict[str, Any]:
    data = {"index.html": html}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def service(name: str) -> dict[str, Any]:
    spec = {"selector": {"example.org/site": name}, "ports": [{"port": 80}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def deployment(name: str, replicas: int) -> dict[str, Any]:
    labels = {"example.org/site": name}
    mount = {"name": "content", "mountPath": "/usr/share/nginx/html"}
    pod = {
        "containers": [{"name": "nginx", "image": "nginx:1.28", "volumeMounts": [mount]}],
        "volumes": [{"name": "content", "configMap": {"name": name}}],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }
