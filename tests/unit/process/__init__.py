"""What the runtime asks of the operating system."""
