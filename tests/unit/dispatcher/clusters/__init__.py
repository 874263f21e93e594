"""Lists and watches, on virtual time."""
