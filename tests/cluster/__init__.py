"""Tests on a real API server or with real programs, grouped by behaviour."""
