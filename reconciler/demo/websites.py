"""The demo's operator: it renders each Website's manifests, for every region, into a ConfigMap."""

from typing import Any

import yaml

from reconciler import Context, Operator
from reconciler.testing.run_records import recorded

app = Operator("websites")

TEMPLATE = """
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
  labels: &labels
    app.kubernetes.io/name: {name}
    topology.kubernetes.io/region: {region}
spec:
  replicas: {replicas}
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: web
          image: {image}
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
---
apiVersion: v1
kind: Service
metadata:
  name: {name}
spec:
  selector:
    app.kubernetes.io/name: {name}
  ports:
    - port: 80
      targetPort: http
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {name}
spec:
  rules:
    - host: {name}.{region}.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {name}
                port:
                  number: 80
"""


@app.reconcile("websites.demo.example.com", on="generation")
def website(site: dict[str, Any], ctx: Context) -> None:
    name, generation = site["metadata"]["name"], site["metadata"]["generation"]
    with recorded(ctx.key, generation):  # Only so that the demo can time and check the runs.
        files = {f"{region}.yaml": render(site, region) for region in site["spec"]["regions"]}
        ctx.apply(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": files}
        )


def render(site: dict[str, Any], region: str) -> str:
    """Fill the template in, then parse it to mark each manifest with its origin."""
    name, spec = site["metadata"]["name"], site["spec"]
    text = TEMPLATE.format(name=name, region=region, image=spec["image"], replicas=spec["replicas"])
    manifests = list(yaml.safe_load_all(text))
    for manifest in manifests:
        manifest["metadata"]["annotations"] = {"demo.example.com/website": name}
    return yaml.safe_dump_all(manifests)
