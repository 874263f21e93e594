"""What authors declare, and how a run prepares what it writes."""
