from kubernetes.client import V1Deployment

from harness.benchmark.operators.deployments import listing_as

app = listing_as(V1Deployment)
