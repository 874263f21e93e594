"""The dispatcher's decisions: synchronous, free of I/O, and handed the time. Start at `engine.py`.

It may import `wire`, `routes` and `objects`. Only the engine may be used to reach its state.
"""
