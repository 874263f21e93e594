"""What the calls of a context do. Each is a generator, which yields its effects."""
