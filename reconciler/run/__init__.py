"""A run as a library: its work goes in, its effects come out, and it ends in one outcome.

Nothing here does I/O. A thread, an event loop or the fake drives the same generators. It may import
`typed`, `wire` and what lies below them.
"""
