"""Watches adapt to a load balancer that cuts idle connections."""

import pytest

from reconciler.dispatcher.clusters.watch_length import TRUST_ONE_CUT, WATCH_SECONDS, WatchLength


def is_full(length, now):
    return length.next(now) >= WATCH_SECONDS[0]


def test_one_cut_shortens_watches_for_a_while_and_its_repeat_for_much_longer():
    length = WatchLength()
    assert length.learn_from_cut(silence=35, asked=50, now=0, cleanly=False)
    assert all(20 < length.next(1) < 30 for _ in range(100))
    assert is_full(length, TRUST_ONE_CUT)
    length.learn_from_cut(silence=35.2, asked=50, now=TRUST_ONE_CUT, cleanly=False)
    assert not is_full(length, 10 * TRUST_ONE_CUT)


@pytest.mark.parametrize("silence", [0.5, 52], ids=["a busy watch", "a stalled watch"])
def test_other_cuts_teach_nothing(silence):
    length = WatchLength()
    assert not length.learn_from_cut(silence=silence, asked=50, now=0, cleanly=False)
    assert is_full(length, 1)


def test_a_cut_that_an_outage_follows_is_forgotten():
    length = WatchLength()
    length.learn_from_cut(silence=10, asked=50, now=0, cleanly=False)
    length.forget()
    assert is_full(length, 1)


def test_a_clean_end_shortens_watches_only_when_it_repeats():
    length = WatchLength()
    for silence, shortens in ((5, False), (30, False), (30, True)):
        length.learn_from_cut(silence=silence, asked=50, now=0, cleanly=True)
        assert is_full(length, 1) != shortens
