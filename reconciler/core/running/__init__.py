"""A run from its start to its end, and the upkeep of what runs leave behind."""
