"""Leader election and replica shards. It may import `cluster` and `pool`, which it steers."""
