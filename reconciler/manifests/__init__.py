"""What an operator needs in a cluster, worked out without one."""
