"""What operator authors touch: `Operator`, `Watch` and the contexts. It runs in the workers.

It may import `run` and what lies below it, but not the dispatcher's side.
"""
