"""What is remembered of past runs, for `reconciler explain`."""

from reconciler.core.scheduling.stats import HISTORY_KEYS, History


def test_the_history_is_bounded_and_keeps_the_latest_keys():
    history = History()
    for number in range(HISTORY_KEYS * 2):
        for key in (f"k{number}", "busy"):
            history.record(key, ("added", "", ""), "success", "", 0.1, number)
    assert len(history) == HISTORY_KEYS
    assert "k0" not in history
    assert round(history["busy"].heat) in (60, 61)  # One run a second.
