"""Which watches exist, and who hears of their changes. It knows no controller."""
