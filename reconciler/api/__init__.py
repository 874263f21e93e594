"""What operator authors touch. Import it through the `reconciler` facade."""
