"""`reconciler demo`, and the runner and checker that it shares with the load test."""
