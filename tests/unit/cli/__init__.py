"""The commands' options, and what they show."""
