"""What an operator needs in a cluster, worked out without one. It may import `api` and below."""
