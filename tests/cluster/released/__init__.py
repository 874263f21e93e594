"""What users of the last release rely on: its public surface, and an upgrade from it."""
