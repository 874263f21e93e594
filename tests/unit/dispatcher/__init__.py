"""The dispatcher's parts, without workers or an API server."""
