"""What operator authors touch: `Operator`, `Watch` and the contexts. It runs in the workers.

It may import `typed`, `wire` and what lies below them, but not the dispatcher's side.
"""
