from support.clients import connect  # noqa: F401
