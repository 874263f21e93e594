"""How `reconciler run` starts, orders its runs and stops."""
