"""The public surface of each release, as data, and the tests that it is still there."""
