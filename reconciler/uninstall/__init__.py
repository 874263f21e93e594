"""`reconciler release`: taking out of a cluster what an operator has left in it.

It may import `manifests`, `api` and below.
"""
