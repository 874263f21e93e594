"""Lists and watches keep the cache current, whatever the server does."""
