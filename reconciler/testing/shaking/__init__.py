"""Playing a story again and again, with a fault at each of the operator's writes."""
