"""The dispatcher's decisions: synchronous, free of I/O, and handed the time. Start at `engine.py`.

The modules here are its door, and the packages are what lies behind that.
It may import `wire`, `routes`, `objects` and `text`. Others reach its state only by the engine.
"""
