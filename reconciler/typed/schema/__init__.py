"""The structural OpenAPI schema of a `Resource` class.

The aim is that the server stores exactly what the class reads. Where no schema can do that, the
field gets a warning, and the nearest schema that the server accepts.
"""
