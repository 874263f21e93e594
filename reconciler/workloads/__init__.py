"""Whether an object is ready, and the statuses that make it so. It may import `typed`."""
