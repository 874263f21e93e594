"""How `status`, `top` and `explain` look in a terminal. They may import `control` and `text`."""
