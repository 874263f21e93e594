"""`scripts/chaos`: replicas under overlapping faults, judged by what their handlers record.

`trial.py` leads through one run, and `workload.py` is the operator. It may import the package and
what the harness shares, but no other tool.
"""
