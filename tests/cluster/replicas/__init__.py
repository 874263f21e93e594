"""Several replicas of one operator share the work through Leases."""
