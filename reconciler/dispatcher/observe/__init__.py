"""Status, explanations, metrics and probes. It may import the dispatcher, but only reads it."""
