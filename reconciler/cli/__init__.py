"""The click commands. They import the heavy parts only when they run."""
