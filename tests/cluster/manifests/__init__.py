"""Generated manifests, as the API server takes them."""
