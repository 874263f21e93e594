"""What someone on call sees: logs, metrics, probes and the commands that inspect."""
