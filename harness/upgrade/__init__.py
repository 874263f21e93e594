"""`scripts/check-upgrade` and `scripts/record-release`: this checkout against a released commit.

`side_by_side.py` and `takeover.py` hold the scenarios. It may import the package and what the
harness shares, but no other tool.
"""
