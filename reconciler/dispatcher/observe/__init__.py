"""What a dispatcher shows of itself: status, explanations, metrics and probes."""
