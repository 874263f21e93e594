"""The worker processes, and the sockets to them. It knows nothing of watches or Leases."""
