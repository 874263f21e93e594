"""Checks against a released commit: `scripts/check-upgrade` and `scripts/record-release`."""
