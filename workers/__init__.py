"""The worker program, installed as `reconciler.workers`. Start at `__main__.py`.

It may import `api` and what lies below that. Nothing imports it.
"""
