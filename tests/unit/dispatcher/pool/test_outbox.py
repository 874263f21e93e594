"""Messages leave for a worker only as it takes them."""

from reconciler import wire
from reconciler.core.cache.reads import MAX_CHUNK_BYTES, in_chunks
from reconciler.dispatcher.pool.outbox import LISTS_AT_ONCE, WINDOW_BYTES, Outbox
from reconciler.objects.entry import Entry
from reconciler.wire.work import Reconcile

ENTRIES = [Entry(f"ns/{number}", "uid", 1, 1, False, bytes(100_000)) for number in range(50)]


def parts_of_list(number):
    return list(in_chunks(wire.Answer(number, ENTRIES)))


def outbox_with(*messages):
    outbox = Outbox()
    for message in messages:
        outbox.add(message)
    return outbox


def take_all(outbox, taken=0):
    """As a worker does, which sends no receipt for less than RECEIPT_BYTES."""
    messages, receipted = [], 0
    while frame := outbox.next_frame():
        messages += wire.decode_for_worker(frame)
        taken += len(frame)
        if taken - receipted >= wire.RECEIPT_BYTES:
            outbox.note(wire.Receipt(receipted := taken))
    return messages


def test_a_worker_that_takes_nothing_is_sent_a_bounded_amount_of_any_sort():
    for messages in (
        parts_of_list(1),
        [wire.Answer(number, ENTRIES[:5]) for number in range(100)],
        [wire.Run(number, "main", "ns/a", 1, Reconcile(ENTRIES[0])) for number in range(100)],
    ):
        outbox = outbox_with(*messages)
        frames = list(iter(outbox.next_frame, None))
        sent = sum(map(len, frames))
        assert sent < WINDOW_BYTES + 2 * MAX_CHUNK_BYTES
        outbox.note(wire.Receipt(sent))
        early = [message for frame in frames for message in wire.decode_for_worker(frame)]
        assert early + take_all(outbox, sent) == messages


def test_other_messages_keep_their_order_and_wait_for_no_list():
    large = wire.Answer(2, ENTRIES[:1])
    others = [wire.Run(7, "main", "ns/a", 1, Reconcile(ENTRIES[0])), wire.Answer(3), wire.Cancel(7)]
    outbox = outbox_with(*parts_of_list(1), large, *others)
    assert wire.decode_for_worker(outbox.next_frame()) == [*others, large, parts_of_list(1)[0]]


def test_lists_arrive_whole_and_only_a_few_are_unfinished_at_a_time():
    outbox, unfinished, received = Outbox(), set(), {number: [] for number in range(12)}
    arrived = []
    for parts in zip(*map(parts_of_list, received), strict=True):  # As the engine makes them.
        for part in parts:
            outbox.add(part)
        arrived += take_all(outbox, outbox._sent)
    for part in arrived:
        received[part.id] += part.entries
        (unfinished.add if part.more else unfinished.remove)(part.id)
        assert len(unfinished) <= LISTS_AT_ONCE
    assert all(entries == ENTRIES for entries in received.values())
    assert not outbox._lists
