"""Which key runs next, in which worker and on which replica. It knows no objects."""
