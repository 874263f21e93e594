"""What a run does: reading, writing, status and finalizers. It imports nothing else of `api`.

Each operation is a generator without I/O, which a thread, an event loop or the fake drives.
"""
