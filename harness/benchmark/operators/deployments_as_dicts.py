from harness.benchmark.operators.deployments import listing_as

app = listing_as("deployments.apps")
