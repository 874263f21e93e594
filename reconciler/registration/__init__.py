"""What a cluster must hold to call an operator's webhooks: their names and configurations.

It may import `wire` and below.
"""
