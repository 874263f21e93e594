"""The API server: credentials, discovery, requests and the shape of its objects."""
