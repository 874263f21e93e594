"""The terms of a fight over a field, on which workers and the dispatcher agree."""

REPAIRS_IN_A_FIGHT = 5  # Fewer may be a person who is trying something.
LONGEST_REST = 60
FORGOTTEN_AFTER = 150  # Longer than the rests of both sides together.


def rest_after(repairs: int) -> float:
    return float(min(2 ** min(repairs - REPAIRS_IN_A_FIGHT, 10), LONGEST_REST))


def describe_fight(kind: str, key: str, field: str, manager: str) -> str:
    who = f"The field manager {manager}" if manager else "Someone"
    return f"{who} keeps undoing {field} of {kind} {key}."
