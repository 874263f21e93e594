"""The member clusters. Only an operator that declares some imports this."""
