"""What a handler can read and write, and what the runtime does around it."""
