"""Talking to an API server: HTTP clients, discovery, list and watch, and Leases.

Both the dispatcher and the workers use it. It may import `objects`.
"""
