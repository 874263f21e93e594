"""Tests that need no control plane and wait for no clock. The folders mirror the source."""
