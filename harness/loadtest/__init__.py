"""`scripts/loadtest`: the throughput, latency and order of one operator, by number of workers.

`trial.py` leads through one trial, and `workload.py` is the operator. It may import the package
and what the harness shares, but no other tool.
"""
