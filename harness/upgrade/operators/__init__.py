"""The operators that both versions run.

They may import each other, the standard library, and the public names of the released commit.
"""
