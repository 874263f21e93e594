"""Tests that must wait in real time, for a deadline or a restart in another process."""
