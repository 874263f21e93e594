"""The click commands. They may import anything, but load the heavy parts only when they run."""
