"""Pure decisions: synchronous, free of I/O, and handed the time."""
