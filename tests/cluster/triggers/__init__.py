"""Which keys a change wakes, and when they run."""
