"""The one cache: stores, indexes, reads, and the overlay of each key's own writes.

Of the rest of the core, it imports only `pacing`.
"""
