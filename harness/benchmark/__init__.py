"""Measuring this runtime beside kopf and cloudcoil, and by itself as it grows."""
