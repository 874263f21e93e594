"""What an administrator does to an operator's objects: `reconciler release` and `migrate`.

It may import `manifests`, `api` and below.
"""
