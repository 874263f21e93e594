"""Leader election and replica shards, on virtual time."""
