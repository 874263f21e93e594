"""Objects as the cache holds them."""
