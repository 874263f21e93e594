"""The same handler on each runtime. Each module runs in that runtime's own environment."""
