"""How `status`, `top` and `explain` look in a terminal."""
