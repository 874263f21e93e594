"""`scripts/benchmark`: this checkout beside kopf, cloudcoil or another commit, and as it grows.

`comparisons.py`, `growth.py`, `starvation.py`, `crashes.py` and `bloat.py` hold the workloads, and
`contenders.py` those who run them. It may import the package and what the harness shares, but no
other tool.
"""
