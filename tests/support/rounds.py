"""How many times their usual number of examples the costly property tests try."""

import os

ROUNDS = int(os.environ.get("TEST_ROUNDS", "1"))
