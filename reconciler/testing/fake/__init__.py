"""The real contexts, with memory in place of the cluster. It may import `api` and below."""
